#include "workload.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <new>

#include "shared.hpp"
#include "vectorised.hpp"

namespace peers {
namespace {

constexpr std::size_t kPage = 4096;
constexpr std::size_t kLargestMoved = std::size_t{4} << 20;

// Terms are whole numbers, so that any order of additions gives the same sum. Higher bits of the
// index count too, so that a slice in the wrong place shows.
constexpr int pattern(int index) { return (index & 4095) + (index >> 12 & 4095); }

PEERS_VECTORISED void fill(float* data, int count, int first) {
  for (int i = 0; i < count; ++i) data[i] = static_cast<float>(pattern(i) + first);
}

PEERS_VECTORISED int count_unlike(const float* data, int count, int factor, int first) {
  int unlike = 0;
  for (int i = 0; i < count; ++i) {
    unlike += data[i] != static_cast<float>(factor * pattern(i) + first) ? 1 : 0;
  }
  return unlike;
}

// Each pair of bfloat16 is the two halves of one such float's bits, with the lower made finite.
constexpr std::uint32_t pair_of(int index, int first) {
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(pattern(index) + first));
  return (bits & 0xffff007f) | 0x3f80;
}

PEERS_VECTORISED void fill_pairs(std::uint32_t* data, int count, int first) {
  for (int i = 0; i < count; ++i) data[i] = pair_of(i, first);
}

float widen(std::uint32_t half) { return std::bit_cast<float>(half << 16); }

float round_to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return widen((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

void* allocate(std::size_t bytes) {
  void* memory = std::aligned_alloc(kPage, (bytes / kPage + 1) * kPage);
  if (memory == nullptr) throw std::bad_alloc();
  return std::memset(memory, 0, bytes);
}

}  // namespace

Workload::Workload(Library& library, Collective collective, std::size_t bytes)
    : rank_(world_rank()), size_(world_size()) {
  const bool in_place = collective == Collective::all_reduce ||
                        collective == Collective::all_reduce_bf16 ||
                        collective == Collective::broadcast;
  const int words = static_cast<int>(bytes / sizeof(float));
  const int share = std::max(words / size_, 1);
  const int count = in_place ? words : share * size_;
  input_count_ = collective == Collective::all_gather ? share : count;
  output_count_ = collective == Collective::reduce_scatter ? share : count;

  void* input = library.special_memory(input_count_ * sizeof(float));
  if (input == nullptr) input_.reset(input = allocate(input_count_ * sizeof(float)));
  if (!in_place) output_.reset(allocate(output_count_ * sizeof(float)));
  call_ = {.collective = collective,
           .input = input,
           .output = in_place ? input : output_.get(),
           .count = collective == Collective::all_reduce_bf16 ? 2 * count : count,
           .share = share};
}

void Workload::move_to_other_pages() {
  const auto move = [](void* memory, std::size_t bytes) {
    if (memory == nullptr || bytes > kLargestMoved) return;
    madvise(memory, bytes / kPage * kPage, MADV_DONTNEED);
    std::memset(memory, 0, bytes);
  };
  move(input_.get(), input_count_ * sizeof(float));
  move(output_.get(), output_count_ * sizeof(float));
}

void Workload::rewrite() {
  salt_ = (salt_ + 1) % 251;
  if (call_.collective == Collective::all_reduce_bf16) {
    fill_pairs(static_cast<std::uint32_t*>(call_.input), input_count_, salt_ + rank_);
  } else if (call_.collective != Collective::broadcast || rank_ == 0) {
    fill(static_cast<float*>(call_.input), input_count_, salt_ + rank_);
  }
}

float Workload::term(int rank, int index) const {
  if (call_.collective != Collective::all_reduce_bf16) {
    return static_cast<float>(pattern(index) + salt_ + rank);
  }
  return widen(pair_of(index / 2, salt_ + rank) >> (index % 2 * 16) & 0xffff);
}

float Workload::sum(int index) const {
  float total = 0;
  for (int rank = 0; rank < size_; ++rank) total += term(rank, index);
  return total;
}

float Workload::expected(int index) const {
  const int share = call_.share;
  switch (call_.collective) {
    case Collective::all_reduce: return sum(index);
    case Collective::all_reduce_bf16: return round_to_bfloat16(sum(index));
    case Collective::reduce_scatter: return sum(rank_ * share + index);
    case Collective::all_gather: return term(index / share, index % share);
    case Collective::broadcast: return term(0, index);
    case Collective::all_to_all: return term(index / share, rank_ * share + index % share);
  }
  return 0;
}

std::size_t Workload::count_wrong() const {
  if (call_.collective == Collective::all_reduce) {
    return count_unlike(static_cast<const float*>(call_.output), output_count_, size_,
                        size_ * salt_ + size_ * (size_ - 1) / 2);
  }
  const bool halves = call_.collective == Collective::all_reduce_bf16;
  std::size_t wrong = 0;
  for (int i = 0; i < (halves ? call_.count : output_count_); ++i) {
    const float got = halves ? widen(static_cast<const std::uint16_t*>(call_.output)[i])
                             : static_cast<const float*>(call_.output)[i];
    wrong += got != expected(i) ? 1 : 0;
  }
  return wrong;
}

}  // namespace peers
