// What a process says about itself on joining, and the errors for a job that does not add up.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/log.hpp"
#include "ringfold/error.hpp"

namespace ringfold::detail {

struct Claim {
  static Claim of_this_process(int rank, int size);

  std::int32_t rank = 0;
  std::int32_t size = 0;
  std::int32_t pid = 0;
  // Tells apart claims that are otherwise the same.
  std::uint64_t nonce = 0;
  std::string host_name;
  std::string host_identity;
};

// Throws invalid_argument unless this is a rank of a job of a possible size.
void check_rank(int rank, int size);

// The first disagreement on the size, or else the first rank that is claimed twice.
std::optional<Error> find_conflict(std::span<const Claim> claims);

bool on_one_host(std::span<const Claim> claims);

// Follows "rank N".
inline constexpr const char* kCutOffEarly =
    "stopped answering during start-up: its host is down or cut off";

Error claimed_twice(const Claim& first, const Claim& second);
Error left_early(const Claim& claim);
Error cut_off_early(const Claim& claim);

// What a wait is for: the ranks' first word, or their records of a later round.
enum class Awaited { arrival, record };

// `missing` is in ascending order, and not empty.
Error timed_out(Awaited awaited, std::span<const int> missing, double seconds);
void warn_of_missing(const Log& log, std::span<const int> missing, double seconds);

}  // namespace ringfold::detail
