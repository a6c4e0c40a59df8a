#include "bootstrap/claim.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/errors.hpp"
#include "base/system.hpp"
#include "bootstrap/exchange.hpp"

namespace ringfold::detail {
namespace {

Error blamed(ErrorCode code, int rank, const std::string& text) {
  return {code, fmt::format("rank {} {}", rank, text), rank};
}

std::string describe_process(const Claim& claim) {
  return fmt::format("pid {} on {}", claim.pid, claim.host_name);
}

std::string list_ranks(std::span<const int> ranks) {
  constexpr std::size_t kMostListed = 16;
  std::string text = fmt::format("rank{} {}", ranks.size() > 1 ? "s" : "", ranks[0]);
  for (std::size_t index = 1; index < std::min(ranks.size(), kMostListed); ++index) {
    text += fmt::format(", {}", ranks[index]);
  }
  if (ranks.size() > kMostListed) text += fmt::format(" and {} more", ranks.size() - kMostListed);
  return text;
}

// The majority is taken to be right, and among equals the lowest rank.
std::optional<Error> find_odd_size(const std::multimap<int, const Claim*>& by_rank) {
  std::map<int, int> votes;
  for (const auto& [rank, claim] : by_rank) ++votes[claim->size];
  const Claim* usual = nullptr;
  for (const auto& [rank, claim] : by_rank) {
    if (usual == nullptr || votes[claim->size] > votes[usual->size]) usual = claim;
  }
  for (const auto& [rank, claim] : by_rank) {
    if (claim->size == usual->size) continue;
    return blamed(ErrorCode::mismatch, rank,
                  fmt::format("({}) says that the job's size is {}, but rank {} says {}; give all "
                              "ranks the same size",
                              describe_process(*claim), claim->size, usual->rank, usual->size));
  }
  return std::nullopt;
}

}  // namespace

Claim Claim::of_this_process(int rank, int size) {
  Claim claim{rank, size, getpid(), 0, detail::host_name(), detail::host_identity()};
  fill_random(std::as_writable_bytes(std::span(&claim.nonce, 1)));
  return claim;
}

void check_rank(int rank, int size) {
  if (size < 1 || size > kMaxRanks) {
    fail(ErrorCode::invalid_argument, "the size of a job must be from 1 to {}, not {}", kMaxRanks,
         size);
  }
  if (rank < 0 || rank >= size) {
    fail(ErrorCode::invalid_argument,
         "the rank {} is out of range: a job of size {} has ranks 0 to {}", rank, size, size - 1);
  }
}

std::optional<Error> find_conflict(std::span<const Claim> claims) {
  std::multimap<int, const Claim*> by_rank;
  for (const Claim& claim : claims) by_rank.emplace(claim.rank, &claim);
  if (auto error = find_odd_size(by_rank)) return error;
  const auto twin = std::adjacent_find(by_rank.begin(), by_rank.end(),
                                       [](auto& a, auto& b) { return a.first == b.first; });
  if (twin == by_rank.end()) return std::nullopt;
  return claimed_twice(*twin->second, *std::next(twin)->second);
}

bool on_one_host(std::span<const Claim> claims) {
  return std::all_of(claims.begin(), claims.end(), [&](const Claim& claim) {
    return claim.host_identity == claims[0].host_identity;
  });
}

Error claimed_twice(const Claim& first, const Claim& second) {
  return blamed(ErrorCode::mismatch, first.rank,
                fmt::format("is claimed twice, by {} and by {}; give each a rank of its own",
                            describe_process(first), describe_process(second)));
}

Error left_early(const Claim& claim) {
  return blamed(ErrorCode::peer_failed, claim.rank,
                fmt::format("({}) died or left during start-up", describe_process(claim)));
}

Error cut_off_early(const Claim& claim) {
  return blamed(ErrorCode::peer_failed, claim.rank,
                fmt::format("({}) {}", describe_process(claim), kCutOffEarly));
}

Error timed_out(Awaited awaited, std::span<const int> missing, double seconds) {
  const bool arrival = awaited == Awaited::arrival;
  std::string text = fmt::format(
      "{} {:.1f} s", arrival ? "never arrived in" : "did not go on with start-up within", seconds);
  if (missing.size() > 1) text += ", nor did " + list_ranks(missing.subspan(1));
  text += "; check that all ranks are running, or raise RINGFOLD_TIMEOUT";
  return blamed(ErrorCode::timeout, missing[0], text);
}

void warn_of_missing(const Log& log, std::span<const int> missing, double seconds) {
  log(LogLevel::warn, "start-up has waited {:.0f} s for {}", seconds, list_ranks(missing));
}

}  // namespace ringfold::detail
