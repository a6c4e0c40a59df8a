#pragma once

#include <vector>

#include "plan/plan.hpp"

namespace ringfold::detail {

// All that an algorithm knows of a group: how large it is, and where this rank stands.
class RankView {
 public:
  RankView(int rank, int size) : rank_(rank), size_(size) {}

  int rank() const { return rank_; }
  int size() const { return size_; }

  // The rank so many places further round the ring, or back.
  int ahead(int places) const { return ((rank_ + places) % size_ + size_) % size_; }
  int behind(int places) const { return ahead(-places); }

  Operand next() const { return peer(ahead(1)); }
  Operand previous() const { return peer(behind(1)); }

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
  int rank_;
  int size_;
};

}  // namespace ringfold::detail
