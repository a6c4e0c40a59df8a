#pragma once

#include <bit>
#include <span>
#include <string_view>

#include "plan/collective.hpp"
#include "plan/cost.hpp"
#include "plan/plan_builder.hpp"
#include "plan/rank_view.hpp"
#include "ringfold/types.hpp"

namespace ringfold::detail {

// One algorithm's way of doing one collective. Both functions are pure, and are called only for
// groups of two ranks or more.
struct Method {
  Collective collective;
  Build build;
  // `bytes` is the size of all blocks together.
  Work (*work)(const Placement& on, double bytes);
};

struct Algorithm {
  std::string_view name;
  std::string_view summary;
  std::span<const Method> methods;
  // Ranks talk to all others at once, and each element is reduced in one step over all ranks in
  // rank order. That rounds once, and gives the bits of reproducible mode.
  bool direct = false;

  // Null if it has none.
  const Method* method_for(Collective collective) const;
};

// The order is the same on all ranks, so an index names an algorithm between them.
std::span<const Algorithm* const> algorithms();

Plan make_plan(const Method& method, const RankView& me);
Work work_of(const Method& method, const Placement& on, double bytes);

// Whether `auto` must reduce each element in one step: in reproducible mode, and for 16-bit floats
// on one host.
inline bool must_round_once(Collective collective, DataType type, const Placement& on,
                            bool reproducible) {
  const bool narrow = type == DataType::float16 || type == DataType::bfloat16;
  return reduces(collective) && (reproducible || (narrow && on.hosts == 1));
}

// `auto` chooses once for all sizes of a class, from 0 to 64, and for the power of two with which
// the class starts.
inline int size_class_of(std::size_t bytes) { return static_cast<int>(std::bit_width(bytes)); }
double bytes_of_class(int size_class);

// The cheapest algorithm that suits, as an index into algorithms(): what `auto` chooses.
// `rounds_once` admits only direct ones.
std::size_t cheapest(Collective collective, const Placement& on, const Machine& machine,
                     double bytes, bool rounds_once);

// Parts from which other algorithms are composed.
void send_each_its_block(PlanBuilder& plan, const RankView& me);
void receive_each_ones_block(PlanBuilder& plan, const RankView& me);
void direct_reduce_scatter(PlanBuilder& plan, const RankView& me);
void direct_all_gather(PlanBuilder& plan, const RankView& me);
Work direct_exchange_work(const Placement& on, double bytes);
void circulant_all_reduce(PlanBuilder& plan, const RankView& me);
Work circulant_all_reduce_work(const Placement& on, double bytes);

// A reduce-scatter's work, from that of the all-gather that mirrors it; and that of both in turn.
Work with_reduction(Work all_gather, double reduced_bytes);
Work twice(Work half);

// The messages through the busiest host's link, in its busier direction, when each rank sends one
// to each of its `peers`. For patterns too irregular for a formula.
double messages_on_busiest_link(const Placement& on,
                                std::vector<Operand> (*peers)(const RankView& me));

}  // namespace ringfold::detail
