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

// Runs `body` in a child on the machine described, and returns what it wrote to stderr and how it
// ended. Empty means that it was silent and succeeded.
std::string fate_of(const std::string& machine, const std::function<void()>& body);

// The fate of a process that touches memory that is not there.
inline constexpr const char* kFault = "died of signal 11";

}  // namespace ringfold::test
