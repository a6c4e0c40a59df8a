// Checks the arguments of a call before any data moves. The checks of an all-reduce are inlined,
// because they are a good part of a small one; the messages are not.
#pragma once

#include <cstdint>
#include <memory>

#include "base/errors.hpp"
#include "engine/group.hpp"
#include "ringfold/communicator.hpp"

namespace ringfold::detail {

inline constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

// No address space is this large, and the limit leaves room for sums and products of sizes.
inline constexpr std::size_t kMostBytes = std::size_t{1} << 55;

// A collective as the caller gave it.
struct Arguments {
  Collective collective;
  const ConstBuffer& input;
  const Buffer& output;
  const CallOptions& options;
  Reduction reduction{};
  int root = 0;
  // Null unless that side is cut unevenly.
  const Counts* input_counts = nullptr;
  const Counts* output_counts = nullptr;
};

[[noreturn]] void refuse_group(bool inherited);

inline Group& group_of(const std::shared_ptr<Group>& group) {
  if (!group || group->inherited()) [[unlikely]] {
    refuse_group(group != nullptr);
  }
  return *group;
}

// A forked child may still ask who it is.
inline const Roster& roster_of(const std::shared_ptr<Group>& group) {
  if (!group) refuse_group(false);
  return group->roster();
}

[[noreturn]] void refuse_buffer(const char* name, const void* data, std::size_t count,
                                DataType type, std::uint32_t element_bytes);
[[noreturn]] void refuse_reduction(DataType type, Op op);
void check_factor(DataType type, double factor);
void check_rank(const char* name, int rank, int size);

// Returns the buffer's size in bytes.
template <typename Void>
[[gnu::always_inline]] inline std::size_t check_buffer(const char* name,
                                                       const BasicBuffer<Void>& buffer) {
  std::size_t bytes = 0;
  const bool typed =
      buffer.type == DataType::opaque || buffer.element_bytes == size_of(buffer.type);
  if (!typed || buffer.element_bytes == 0 ||
      __builtin_mul_overflow(buffer.count, buffer.element_bytes, &bytes) || bytes > kMostBytes ||
      (buffer.data == nullptr && bytes != 0)) [[unlikely]] {
    refuse_buffer(name, buffer.data, buffer.count, buffer.type, buffer.element_bytes);
  }
  return bytes;
}

inline std::chrono::milliseconds check_timeout(const Group& group, const CallOptions& options) {
  if (!options.timeout) return group.runtime()->settings.timeout;
  if (options.timeout->count() <= 0) {
    fail(kInvalid, "the timeout is {} ms, but must be positive", options.timeout->count());
  }
  return *options.timeout;
}

// How a rank's two buffers fit together.
struct Fit {
  // Of the buffer, or of this rank's share.
  std::size_t count = 0;
  // For the signature.
  std::uint64_t agreed_count = 0;
  // In place, the output starts so many elements after the input.
  std::ptrdiff_t in_place_offset = 0;
  bool can_be_in_place = true;
};

// For the collectives that have a block for each rank. Sets the call's counts.
Fit fit_shares(Call& call, const Arguments& given, const Roster& roster, bool has_input,
               bool has_output);

[[noreturn]] void refuse_types(const ConstBuffer& input, const Buffer& output);
[[noreturn]] void refuse_overlap(Collective collective, std::ptrdiff_t apart);

// Stands in for buffers that are empty or ignored. Never read or written.
inline std::byte no_buffer{};

[[gnu::always_inline]] inline void check_collective(Call& call, const Group& group,
                                                    const Arguments& given) {
  const Collective collective = given.collective;
  const ConstBuffer& input = given.input;
  const Buffer& output = given.output;
  const Roster& roster = group.roster();
  if (has_root(collective)) check_rank("root", given.root, roster.size());
  const bool away = has_root(collective) && roster.rank != given.root;
  const bool has_input =
      !away || collective == Collective::reduce || collective == Collective::gather;
  const bool has_output = !away || !has_input;

  const std::size_t input_bytes = has_input ? check_buffer("input", input) : 0;
  const bool same_type = input.type == output.type && input.element_bytes == output.element_bytes;
  std::size_t output_bytes = input_bytes;
  // An output that is just like the input needs no checks of its own.
  if (away || !same_type || input.count != output.count || output.data == nullptr) [[unlikely]] {
    output_bytes = has_output ? check_buffer("output", output) : 0;
    if (!away && !same_type) refuse_types(input, output);
  }
  const DataType type = has_input ? input.type : output.type;
  call.element_bytes = has_input ? input.element_bytes : output.element_bytes;
  const Op op = given.reduction.op;
  if (reduces(collective) && !supports(type, op)) refuse_reduction(type, op);
  call.factor = given.reduction.factor;
  if (op == Op::premultiplied_sum) check_factor(type, call.factor);

  Fit fit;
  call.input_counts = call.output_counts = nullptr;
  if (has_block_per_rank(collective)) {
    fit = fit_shares(call, given, roster, has_input, has_output);
  } else {
    fit.agreed_count = fit.count = has_input ? input.count : output.count;
    if (!away && input.count != output.count) {
      fail(kInvalid, "the input has {} elements but the output has {}", input.count, output.count);
    }
  }

  const auto apart = static_cast<std::ptrdiff_t>(reinterpret_cast<std::uintptr_t>(output.data) -
                                                 reinterpret_cast<std::uintptr_t>(input.data));
  call.in_place = input_bytes != 0 && output_bytes != 0 &&
                  apart < static_cast<std::ptrdiff_t>(input_bytes) &&
                  apart > -static_cast<std::ptrdiff_t>(output_bytes);
  if (call.in_place &&
      (apart != fit.in_place_offset * call.element_bytes || !fit.can_be_in_place)) {
    refuse_overlap(collective, apart);
  }

  call.input = input_bytes != 0 ? static_cast<const std::byte*>(input.data) : &no_buffer;
  call.output = output_bytes != 0 ? static_cast<std::byte*>(output.data) : &no_buffer;
  call.count = fit.count;
  call.wanted =
      Signature(fit.agreed_count,
                {collective, given.input_counts != nullptr || given.output_counts != nullptr, type,
                 call.element_bytes, op, given.root,
                 group.selector().forced_by(given.options.algorithm, collective)});
  call.timeout = check_timeout(group, given.options);
  call.refusals = group.refusals();
}

}  // namespace ringfold::detail
