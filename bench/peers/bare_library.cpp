// A sum with nothing round it: the buffers are shared from the start, and each rank adds up its
// part of all of them and writes the result to all of them. No library that is given ordinary
// memory can do that.

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>

#include "library.hpp"
#include "shared.hpp"
#include "vectorised.hpp"

namespace peers {
namespace {

PEERS_VECTORISED void sum_part(const SharedMemory& buffers, int ranks, int first, int end) {
  if (ranks == 2) {
    float* __restrict left = buffers.of<float>(0);
    float* __restrict right = buffers.of<float>(1);
    for (int i = first; i < end; ++i) left[i] = right[i] = left[i] + right[i];
    return;
  }
  constexpr int kPiece = 2048;
  std::array<float, kPiece> sums;
  for (; first < end; first += kPiece) {
    const int count = std::min(kPiece, end - first);
    std::memcpy(sums.data(), buffers.of<float>(0) + first, count * sizeof(float));
    for (int rank = 1; rank < ranks; ++rank) {
      const float* terms = buffers.of<float>(rank) + first;
      for (int i = 0; i < count; ++i) sums[i] += terms[i];
    }
    for (int rank = 0; rank < ranks; ++rank) {
      std::memcpy(buffers.of<float>(rank) + first, sums.data(), count * sizeof(float));
    }
  }
}

class BareLibrary final : public Library {
 public:
  explicit BareLibrary(bool crowded) : flags_(crowded) {}

  std::string version() const override { return "a bare sum over shared buffers"; }
  bool has(Collective collective) const override { return collective == Collective::all_reduce; }

  void* special_memory(std::size_t bytes) override {
    return buffers_.emplace_back(bytes).of<void>(rank_);
  }

  void run(const Call& call) override {
    // Parts start on cache lines.
    const auto start = [&](std::int64_t rank) {
      return rank == size_ ? call.count : static_cast<int>(call.count * rank / size_ / 16 * 16);
    };
    const auto holds_input = [&](const auto& one) {
      return one.template of<void>(rank_) == call.input;
    };
    flags_.exchange();
    sum_part(*std::ranges::find_if(buffers_, holds_input), size_, start(rank_), start(rank_ + 1));
    flags_.exchange();
  }

 private:
  int rank_ = world_rank();
  int size_ = world_size();
  Flags flags_;
  std::deque<SharedMemory> buffers_;
};

}  // namespace

std::unique_ptr<Library> open_library(const Job& job) {
  return std::make_unique<BareLibrary>(job.crowded);
}

}  // namespace peers
