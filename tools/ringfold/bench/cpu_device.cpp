#include <fmt/core.h>

#include <chrono>
#include <cstdlib>

#include "bench/device.hpp"
#include "failure.hpp"
#include "parse.hpp"

namespace ringfold::cli {
namespace {

std::shared_ptr<void> library_memory(const Context& context, std::uint64_t bytes) {
  const auto owner = std::make_shared<Allocation>(context.allocate(bytes));
  return {owner, owner->data()};
}

std::shared_ptr<void> ordinary_memory(std::uint64_t bytes) {
  constexpr std::size_t kPage = 4096;
  std::shared_ptr<void> memory(std::aligned_alloc(kPage, (bytes / kPage + 1) * kPage), &std::free);
  if (!memory) {
    throw Failure(fmt::format("cannot allocate {}; lower --maxbytes",
                              format_size(static_cast<double>(bytes))));
  }
  return memory;
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(bool from_allocator) : from_allocator_(from_allocator) {}

  std::optional<Stream> stream() const override { return std::nullopt; }

  Memory allocate(const Context& context, std::uint64_t bytes) override {
    owned_.push_back(from_allocator_ ? library_memory(context, bytes) : ordinary_memory(bytes));
    return {owned_.back().get(), owned_.back().get()};
  }
  void upload(Memory, std::size_t) override {}
  void download(Memory, std::size_t) override {}

  double run(Communicator& group, const std::function<void()>& calls, int times) override {
    group.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < times; ++i) calls();
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    return time.count();
  }

 private:
  const bool from_allocator_;
  std::vector<std::shared_ptr<void>> owned_;
};

}  // namespace

std::unique_ptr<Device> open_cpu(bool from_allocator) {
  return std::make_unique<CpuDevice>(from_allocator);
}

}  // namespace ringfold::cli
