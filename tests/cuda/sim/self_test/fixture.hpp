// What the simulator's own tests share. What they allocate goes with the machine.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels.hpp"
#include "tests/cuda/sim/control.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/ranks.hpp"

#define OK(...) EXPECT((__VA_ARGS__) == cudaSuccess)

namespace ringfold::test {

int* device_ints(std::size_t count);
int* zeroed_device_ints(std::size_t count);
int* zeroed_pinned_ints(std::size_t count);
std::vector<int> download(const int* from, std::size_t count);
std::vector<int> counting(int first, std::size_t count);
cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking);
cudaEvent_t new_event(unsigned flags = cudaEventDefault);

struct Shape {
  unsigned blocks = 1;
  unsigned threads = 1;
};
cudaError_t launch(Kernel kernel, Arguments arguments, Shape shape = {},
                   cudaStream_t stream = nullptr);

// Holds up a stream with a spinning kernel. Make it before any that spins on the same device.
class Gate {
 public:
  Gate();
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }
  void hold(cudaStream_t stream);
  void open();

 private:
  int* flag_;
};

void check_silent(const std::string& report);

// These run `body` in a child, on the machine described. It must succeed in silence, or else fail
// with `text` in what it wrote to stderr or in how it ended.
void check_survives(const std::string& machine, const std::function<void()>& body);
void check_dies(const std::string& text, const std::string& machine,
                const std::function<void()>& body);

// How a process ends that touches memory that is not there.
inline constexpr const char* kFault = "died of signal 11";

}  // namespace ringfold::test
