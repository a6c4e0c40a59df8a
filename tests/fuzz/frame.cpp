#include "frame.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>

namespace ringfold::fuzz {

void expect(bool kept, const char* promise) {
  if (kept) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

std::string file_of(std::string_view bytes) {
  static const int file = ::memfd_create("input", MFD_CLOEXEC);
  const auto size = static_cast<ssize_t>(bytes.size());
  expect(::pwrite(file, bytes.data(), bytes.size(), 0) == size && ::ftruncate(file, size) == 0,
         "the input can be written to a file");
  return "/proc/self/fd/" + std::to_string(file);
}

}  // namespace ringfold::fuzz

// --seeds=FOLDER writes the seeds there first. libFuzzer passes over flags with two dashes.
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is libFuzzer's.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  constexpr std::string_view kFlag = "--seeds=";
  for (int i = 1; i < *count; ++i) {
    const std::string argument = (*arguments)[i];
    if (!argument.starts_with(kFlag)) continue;
    int number = 0;
    for (const std::string& seed : ringfold::fuzz::seeds()) {
      std::ofstream file(argument.substr(kFlag.size()) + "/seed-" + std::to_string(number++));
      ringfold::fuzz::expect(!(file << seed << std::flush).fail(), "the seeds can be written");
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  ringfold::fuzz::try_input({reinterpret_cast<const char*>(data), size});
  return 0;
}
