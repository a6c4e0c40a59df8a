// The steps of all ranks in one numbering, joined by their messages.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "verify/verify.hpp"

namespace ringfold::detail {

inline constexpr int kNoStep = -1;

class Graph {
 public:
  struct Node {
    int rank = 0;
    // Counted over all ranks. A lane's steps have consecutive numbers.
    int lane = 0;
    // Place::peer where the step has no local one.
    Place source = Place::peer;
    Place destination = Place::peer;
    bool completes = false;
    Lending lending = Lending::never;
    // How many of its sources come before the local one.
    int local_position = 0;
  };

  // A message, as its sender or its receiver sees it.
  struct End {
    int peer = 0;
    // The step at the other end.
    int partner = kNoStep;
    // For a sender: the step whose receive makes room for this message in the smallest channel.
    int makes_room = kNoStep;
  };

  // Throws if a plan is malformed, or the plans do not fit together.
  Graph(const Proposition& claim, const std::function<Plan(int rank)>& plan_of);

  const Proposition& claim() const { return claim_; }
  // What all plans have in common; it has no lanes.
  const Plan& cut() const { return cut_; }
  int size() const { return static_cast<int>(nodes_.size()); }
  int lanes() const { return static_cast<int>(lanes_.size()); }

  const Node& operator[](int step) const { return nodes_[step]; }
  std::span<const int> blocks(int step) const { return blocks_.of(step); }
  std::span<const End> receives(int step) const { return receives_.of(step); }
  std::span<const End> sends(int step) const { return sends_.of(step); }
  int source_count(int step) const;
  int before_in_lane(int step) const;

  bool has_input(int rank, int block) const;
  bool has_output(int rank, int block) const;

  // "rank 2, lane 0, step 5", numbered as in that rank's plan.
  std::string name(int step) const;
  [[noreturn]] void reject(int step, std::string_view what) const;
  [[noreturn]] static void reject_rank(int rank, std::string_view what);

 private:
  // A list for each step, in one allocation.
  template <typename Item>
  struct Lists {
    std::vector<Item> items;
    std::vector<std::size_t> starts{0};

    void close() { starts.push_back(items.size()); }
    std::span<const Item> of(int step) const {
      return {items.data() + starts[step], items.data() + starts[step + 1]};
    }
  };

  struct LaneInfo {
    int number;
    int channel;
    int first_step;
  };

  struct Post;

  void check_cut(int rank, const Plan& plan);
  void add_step(int rank, const Step& step);
  void check_step(int step) const;
  std::vector<Post> posts(const Lists<End>& ends, bool sending) const;
  void match_messages();
  void check_blocks_agree(int sender, int receiver) const;

  Proposition claim_;
  Plan cut_;
  std::vector<LaneInfo> lanes_;
  std::vector<Node> nodes_;
  Lists<int> blocks_;
  Lists<End> receives_;
  Lists<End> sends_;
};

}  // namespace ringfold::detail
