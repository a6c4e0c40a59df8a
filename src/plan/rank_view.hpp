#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "plan/plan.hpp"

namespace ringfold::detail {

// All that an algorithm knows of a group: how large it is, where this rank and the root
// stand, and which ranks share a host.
class RankView {
 public:
  // `hosts` gives each rank's host, as any number; empty means one host. `ring` lists the ranks
  // along the best links; empty means in rank order.
  RankView(int rank, int size, int root = 0, std::span<const int> hosts = {},
           std::span<const int> ring = {})
      : rank_(rank),
        size_(size),
        root_(root),
        hosts_(hosts),
        ring_(ring),
        place_(static_cast<int>(std::find(ring.begin(), ring.end(), rank) - ring.begin())) {}

  int rank() const { return rank_; }
  int size() const { return size_; }

  int root() const { return root_; }
  bool is_root() const { return rank_ == root_; }
  int host_of(int rank) const { return hosts_.empty() ? 0 : hosts_[rank]; }

  // How many places this rank stands after the root.
  int distance_from_root() const { return behind(root_); }

  // The rank so many numbers further on, or back, wrapping round.
  int ahead(int places) const { return wrapped(rank_ + places); }
  int behind(int places) const { return ahead(-places); }

  // The rank so many hops further along the ring of best links, or back.
  int downstream(int hops) const {
    return ring_.empty() ? ahead(hops) : ring_[wrapped(place_ + hops)];
  }
  int upstream(int hops) const { return downstream(-hops); }

  Operand next() const { return peer(downstream(1)); }
  Operand previous() const { return peer(upstream(1)); }

  // This rank's view of some of the ranks, which include it.
  RankView among(const std::vector<int>& ranks) const {
    const auto place = std::find(ranks.begin(), ranks.end(), rank_) - ranks.begin();
    return {static_cast<int>(place), static_cast<int>(ranks.size())};
  }

  // `first`, then every other rank, starting with the next so that not all ranks start at one.
  std::vector<Operand> and_all_peers(std::vector<Operand> first) const {
    for (int places = 1; places < size_; ++places) first.push_back(peer(ahead(places)));
    return first;
  }

  // Every rank in rank order, with `own` standing for this one.
  std::vector<Operand> in_rank_order(Operand own) const {
    std::vector<Operand> all;
    all.reserve(size_);
    for (int other = 0; other < size_; ++other) all.push_back(other == rank_ ? own : peer(other));
    return all;
  }

 private:
  int wrapped(int place) const { return (place % size_ + size_) % size_; }

  int rank_;
  int size_;
  int root_;
  std::span<const int> hosts_;
  std::span<const int> ring_;
  int place_;
};

}  // namespace ringfold::detail
