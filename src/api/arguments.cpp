#include "api/arguments.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ringfold::detail {
namespace {

// One buffer that holds a share for each rank.
struct Shares {
  // This rank's.
  std::size_t count = 0;
  std::size_t offset = 0;
};

Shares even_shares(const char* name, std::size_t total, const Roster& roster) {
  const auto ranks = static_cast<std::size_t>(roster.size());
  if (total % ranks != 0) {
    fail(kInvalid, "the {} has {} elements, which {} ranks cannot share evenly", name, total,
         ranks);
  }
  return {total / ranks, total / ranks * roster.rank};
}

Shares uneven_shares(const char* name, std::size_t total, const char* counts_name, Counts counts,
                     const Roster& roster) {
  if (counts.size() != static_cast<std::size_t>(roster.size())) {
    fail(kInvalid, "the {} have {} entries, but the group has {} ranks", counts_name, counts.size(),
         roster.size());
  }
  std::size_t sum = 0;
  for (const std::size_t count : counts) {
    if (__builtin_add_overflow(sum, count, &sum))
      fail(kInvalid, "the sum of the {} overflows", counts_name);
  }
  if (sum != total) {
    fail(kInvalid, "the {} add up to {} elements, but the {} has {}", counts_name, sum, name,
         total);
  }
  return {counts[roster.rank],
          std::accumulate(counts.begin(), counts.begin() + roster.rank, std::size_t{0})};
}

std::uint64_t hash_of(Counts counts) {
  std::uint64_t hash = 0;
  for (const std::size_t count : counts) {
    hash = (hash ^ count) * 0x9e3779b97f4a7c15 + 1;
    hash ^= hash >> 29;
  }
  return hash;
}

}  // namespace

void refuse_group(bool inherited) {
  if (!inherited)
    fail(kInvalid, "the communicator is empty: it was moved from, reset, or never set");
  fail(kInvalid,
       "the context belongs to the process that this one was forked from; a child must "
       "make one of its own");
}

void refuse_buffer(const char* name, const void* data, std::size_t count, DataType type,
                   std::uint32_t element_bytes) {
  if (size_of(type) == 0)
    fail(kInvalid, "the {}'s type, {}, is not a data type", name, static_cast<int>(type));
  if (element_bytes == 0 || (type != DataType::opaque && element_bytes != size_of(type))) {
    fail(kInvalid, "the {} has element_bytes {}, which does not fit {}", name, element_bytes,
         to_string(type));
  }
  if (data == nullptr) fail(kInvalid, "the {} is null but has {} elements", name, count);
  fail(kInvalid,
       "the {}'s count of {} elements, times {} bytes each, overflows: it is more than any memory "
       "holds",
       name, count, element_bytes);
}

void refuse_types(const ConstBuffer& input, const Buffer& output) {
  if (input.type == output.type) {
    fail(kInvalid, "the input's elements have {} bytes but the output's have {}",
         input.element_bytes, output.element_bytes);
  }
  fail(kInvalid, "the input is {} but the output is {}", to_string(input.type),
       to_string(output.type));
}

void refuse_reduction(DataType type, Op op) {
  if (op > Op::premultiplied_sum) fail(kInvalid, "{} is not an operation", static_cast<int>(op));
  const char* hint = "; it needs an integer type";
  if (type == DataType::opaque) {
    hint = ", which can only be copied";
  } else if (type == DataType::boolean) {
    hint = "; it needs a numeric type";
  } else if (op == Op::average) {
    hint =
        ", since it would have to round; sum in a type wide enough and divide, or use "
        "truncated_average, whose sum wraps";
  } else if (op == Op::truncated_average) {
    hint = "; use average";
  }
  fail(kInvalid, "the operation {} does not fit the type {}{}", to_string(op), to_string(type),
       hint);
}

void refuse_overlap(Collective collective, std::ptrdiff_t apart) {
  const char* in_place = "the same buffer";
  if (collective == Collective::all_to_all) in_place = "the same buffer with the same counts";
  if (input_is_share(collective)) in_place = "this rank's share of the output as the input";
  if (output_is_share(collective)) in_place = "this rank's share of the input as the output";
  fail(kInvalid,
       "the input and the output overlap in part, {} bytes apart; pass {}, or separate ones",
       std::abs(apart), in_place);
}

void check_factor(DataType type, double factor) {
  if (!is_floating(type) && (std::trunc(factor) != factor || std::abs(factor) > 0x1p53)) {
    fail(kInvalid, "the factor is {}, but for {} it must be a whole number up to 2^53", factor,
         to_string(type));
  }
}

void check_rank(const char* name, int rank, int size) {
  if (rank < 0 || rank >= size) {
    fail(kInvalid, "the {} is {}, but the group's ranks are 0 to {}", name, rank, size - 1);
  }
}

Fit fit_shares(Call& call, const Arguments& given, const Roster& roster, bool has_input,
               bool has_output) {
  const bool both_cut = given.collective == Collective::all_to_all;
  const auto shares_of = [&](const char* name, std::size_t total, bool cut, const Counts* counts,
                             const char* counts_name, const std::size_t*& kept) -> Shares {
    if (!cut) return {total, 0};
    if (counts == nullptr) return even_shares(name, total, roster);
    kept = counts->data();
    return uneven_shares(name, total, both_cut ? counts_name : "counts", *counts, roster);
  };
  Shares input;
  Shares output;
  if (has_input) {
    input = shares_of("input", given.input.count, !input_is_share(given.collective),
                      given.input_counts, "input_counts", call.input_counts);
  }
  if (has_output) {
    output = shares_of("output", given.output.count, !output_is_share(given.collective),
                       given.output_counts, "output_counts", call.output_counts);
  }
  if (has_input && has_output && input.count != output.count) {
    fail(kInvalid,
         "this rank's share has {} elements in the input but {} in the output (they have {} and {} "
         "in all, for {} ranks)",
         input.count, output.count, given.input.count, given.output.count, roster.size());
  }

  Fit fit{.count = has_input ? input.count : output.count,
          .in_place_offset = static_cast<std::ptrdiff_t>(input.offset - output.offset)};
  const Counts* counts = given.input_counts != nullptr ? given.input_counts : given.output_counts;
  if (counts == nullptr) {
    // A rank that holds one share never sees the whole, which must not overflow either.
    if (fit.count * call.element_bytes > kMostBytes / roster.size()) {
      fail(kInvalid, "the count of {} elements, times {} ranks, overflows", fit.count,
           roster.size());
    }
    fit.agreed_count = fit.count;
  } else if (both_cut) {
    fit.can_be_in_place = std::ranges::equal(*given.input_counts, *given.output_counts);
  } else if (!has_root(given.collective)) {
    fit.agreed_count = hash_of(*counts);
  }
  return fit;
}

}  // namespace ringfold::detail
