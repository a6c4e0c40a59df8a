#include "engine/mesh/pairing.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace ringfold::detail {

std::vector<int> host_by_host(std::span<const int> hosts) {
  std::map<int, int> first_rank;
  std::vector<int> ranks(hosts.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  for (const int rank : ranks) first_rank.try_emplace(hosts[rank], rank);
  std::stable_sort(ranks.begin(), ranks.end(),
                   [&](int a, int b) { return first_rank[hosts[a]] < first_rank[hosts[b]]; });
  return std::is_sorted(ranks.begin(), ranks.end()) ? std::vector<int>() : ranks;
}

Pairing::Pairing(std::vector<int> hosts) : hosts_(std::move(hosts)), ring_(host_by_host(hosts_)) {
  if (!ring_.empty()) return;
  ring_.resize(hosts_.size());
  std::iota(ring_.begin(), ring_.end(), 0);
}

void Pairing::begin_round(bool mapped, std::vector<bool> able) {
  Round& round = rounds_.emplace_back(Round{mapped, std::move(able), std::vector<bool>(size()),
                                            std::vector<int>(size(), kUnlinked)});
  for (int place = 0; place < size() && !mapped; ++place) {
    const int rank = ring_[place];
    for (int hops = 1; hops < size() && round.able[rank] && round.partner[rank] == kUnlinked;
         ++hops) {
      const int other = ring_[(place + hops) % size()];
      if (tries(rank, other)) round.partner[rank] = other;
    }
  }
}

bool Pairing::reaches(const Round& round, int a, int b) const {
  return round.able[a] && round.able[b] && (!round.mapped || hosts_[a] == hosts_[b]);
}

bool Pairing::tries(int a, int b) const {
  return a != b && reaches(rounds_.back(), a, b) &&
         round_among(rounds_.size() - 1, a, b) == kUnlinked;
}

void Pairing::note_failure(int a, int b) {
  Round& round = rounds_.back();
  round.failed.insert(std::minmax(a, b));
  round.troubled[a] = round.troubled[b] = true;
}

int Pairing::round_among(std::size_t rounds, int a, int b) const {
  for (std::size_t index = 0; index < rounds; ++index) {
    const Round& round = rounds_[index];
    if (!reaches(round, a, b)) continue;
    const bool works = round.proves(a, b) ? !round.failed.contains(std::minmax(a, b))
                                          : !round.troubled[a] && !round.troubled[b];
    if (works) return static_cast<int>(index);
  }
  return kUnlinked;
}

int Pairing::stranger_to(int rank) const {
  for (int other = 0; other < size(); ++other) {
    if (other != rank && round_of(rank, other) == kUnlinked) return other;
  }
  return kUnlinked;
}

bool Pairing::complete() const {
  // The usual case, which spares a look at every pair.
  if (!rounds_.empty() && !rounds_.back().mapped && rounds_.back().failed.empty() &&
      std::ranges::count(rounds_.back().able, false) == 0) {
    return true;
  }
  return std::ranges::all_of(ring_, [&](int rank) { return stranger_to(rank) == kUnlinked; });
}

}  // namespace ringfold::detail
