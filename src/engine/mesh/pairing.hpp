#pragma once

#include <set>
#include <span>
#include <utility>
#include <vector>

namespace ringfold::detail {

// The ranks host by host, each host where its first rank stands. Empty if that is rank order.
std::vector<int> host_by_host(std::span<const int> hosts);

// Which transport links each pair of ranks. Transports are tried in rounds, best first. Every rank
// keeps the same account from what all have reported, so both ends of a pair always agree.
//
// Between hosts only a chain of pairs is proved at start-up, and the others connect on first use. A
// rank that had any part in a failed proof is not trusted with those.
class Pairing {
 public:
  static constexpr int kUnlinked = -1;

  explicit Pairing(std::vector<int> hosts);

  // `able` says which ranks have the transport.
  void begin_round(bool mapped, std::vector<bool> able);

  // In the present round: whether the pair needs this transport and has it, and whether it must
  // then connect at once.
  bool tries(int a, int b) const;
  bool proves(int a, int b) const { return rounds_.back().proves(a, b); }
  void note_failure(int a, int b);

  // The round that links two different ranks, counted from 0.
  int round_of(int a, int b) const { return round_among(rounds_.size(), a, b); }

  // A rank that nothing links to this one, or kUnlinked.
  int stranger_to(int rank) const;
  bool complete() const;

 private:
  struct Round {
    bool mapped = false;
    std::vector<bool> able;
    std::vector<bool> troubled;
    // For each rank, the next along the ring that it tries, or kUnlinked.
    std::vector<int> partner;
    std::set<std::pair<int, int>> failed;

    bool proves(int a, int b) const { return mapped || partner[a] == b || partner[b] == a; }
  };

  int size() const { return static_cast<int>(hosts_.size()); }
  bool reaches(const Round& round, int a, int b) const;
  int round_among(std::size_t rounds, int a, int b) const;

  std::vector<int> hosts_;
  std::vector<int> ring_;
  std::vector<Round> rounds_;
};

}  // namespace ringfold::detail
