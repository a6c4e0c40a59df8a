// Each plan here is right until one thing is changed, and must then be rejected for that thing.

#include "tests/plan/plans.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

using namespace detail;

constexpr Collective kAllReduce = Collective::all_reduce;

Step copy(Operand from, Operand to) {
  return {{from}, {to}, {from.place == Place::peer ? to.index : from.index}};
}

Step sum(std::vector<Operand> sources, Operand to, bool completes = true) {
  return {std::move(sources), {to}, {to.index}, completes};
}

Plans proved(Plans plans) {
  const std::string fault = plans.fault();
  CAPTURE(fault);
  REQUIRE(fault.empty());
  return plans;
}

Plans written(Collective collective, int blocks, const std::vector<std::vector<Lane>>& ranks) {
  Plans plans{{collective, static_cast<int>(ranks.size())}};
  for (const auto& lanes : ranks) plans.of.push_back({.blocks = blocks, .lanes = lanes});
  return proved(plans);
}

// Both ranks send their input, and then add what they get.
Plans swap_of_two() { return proved(real_plans("recursive_doubling", kAllReduce, 2)); }

TEST_CASE("a dropped step is rejected") {
  Plans ring = proved(real_plans("ring", kAllReduce, 4));
  ring.steps(2).pop_back();
  CHECK(ring.fault() == "rank 1, lane 0, step 5: sends a message that rank 2 never receives");

  Plans swap = swap_of_two();
  swap.steps(1).erase(swap.steps(1).begin());
  CHECK(swap.fault() == "rank 0, lane 0, step 1: waits for a message that rank 1 never sends");

  Plans gather = proved(real_plans("direct", Collective::gather, 3));
  gather.steps(0).erase(gather.steps(0).begin());
  CHECK(gather.fault() == "rank 0: no step writes output block 0");
}

TEST_CASE("a contribution that is lost or doubled is rejected") {
  Plans lost = proved(real_plans("ring", Collective::reduce, 3));
  lost.steps(2)[0].sources.pop_back();
  CHECK(lost.fault() == "rank 0, lane 0, step 0: output block 0 lacks the contribution of rank 2");

  Plans doubled = proved(real_plans("ring", Collective::reduce, 3));
  doubled.steps(1).push_back(copy(input(0), peer(0)));
  doubled.steps(0)[0].sources.push_back(peer(1));
  CHECK_THAT(doubled.fault(), mentions("counts the contribution of rank 1 more than once"));
}

TEST_CASE("a barrier must hear from every rank") {
  Plans plans = proved(real_plans("circulant", Collective::barrier, 3));
  for (int rank = 0; rank < 3; ++rank) plans.steps(rank).back().sources = {peer((rank + 1) % 3)};
  for (int rank = 0; rank < 3; ++rank) plans.steps(rank).back().completes = false;
  CHECK_THAT(plans.fault(), mentions("lacks the contribution of rank"));
}

TEST_CASE("a cycle is rejected") {
  Plans plans = swap_of_two();
  for (const int rank : {0, 1}) std::swap(plans.steps(rank)[0], plans.steps(rank)[1]);
  CHECK_THAT(plans.fault(), mentions("rank 0, lane 0, step 0: is in a cycle"));
}

TEST_CASE("a deadlock that only the smallest channel shows is rejected") {
  const auto send_all_first = [](int blocks) {
    Plans plans{{kAllReduce, 2}};
    for (const int rank : {0, 1}) {
      Lane lane;
      for (int b = 0; b < blocks; ++b) lane.steps.push_back(copy(input(b), peer(1 - rank)));
      for (int b = 0; b < blocks; ++b) {
        lane.steps.push_back(sum(RankView(rank, 2).in_rank_order(input(b)), output(b)));
      }
      plans.of.push_back({.blocks = blocks, .lanes = {lane}});
    }
    return plans;
  };
  proved(send_all_first(kPlanDepth));
  CHECK_THAT(send_all_first(kPlanDepth + 1).fault(), mentions("deadlocks when a channel holds 2"));
}

TEST_CASE("overwriting an input that the same lane still needs is rejected") {
  Plans plans = swap_of_two();
  std::swap(plans.steps(0)[0], plans.steps(0)[1]);
  CHECK(plans.fault() ==
        "rank 0, lane 0, step 1: in place, needs input block 0, which rank 0, lane 0, step 0 can "
        "overwrite before that");
}

TEST_CASE("overwriting an input that another lane may still need is rejected") {
  const bool reader_first = GENERATE(true, false);
  Plans plans = swap_of_two();
  const std::vector<Step> steps = plans.steps(0);
  plans.of[0].lanes = {{0, {steps[reader_first ? 0 : 1]}}, {0, {steps[reader_first ? 1 : 0]}}};
  CHECK_THAT(plans.fault(), mentions("rank 0, lane 1, step 0: in place, "));
}

TEST_CASE("overwriting a lent block is rejected") {
  Plans plans = swap_of_two();
  plans.steps(0)[0].lending = Lending::always;
  CHECK_THAT(plans.fault(), mentions("rank 0, lane 0, step 1: in place, overwrites block 0"));
  CHECK_THAT(plans.fault(), mentions("has lent and rank 1 may still read"));

  Plans exchange = proved(real_plans("direct", Collective::all_to_all, 3));
  exchange.steps(1)[0].lending = Lending::always;
  CHECK_THAT(exchange.fault(), mentions("has lent and rank 2 may still read"));

  Plans doubling = proved(real_plans("recursive_doubling", kAllReduce, 4));
  doubling.steps(0)[1].lending = Lending::always;
  CHECK_THAT(doubling.fault(), mentions("lends scratch"));
}

TEST_CASE("a message of one block does not keep another in order") {
  // Rank 1 answers with block 1 only after it has read block 0, but block 1 may be the shorter.
  const Lane lends{0,
                   {copy(input(0), peer(1)), sum({input(0), peer(1)}, scratch(0)),
                    sum({input(1), peer(1)}, output(1)), copy(scratch(0), output(0))}};
  const Lane answers{0,
                     {copy(input(0), peer(0)), copy(peer(0), scratch(0)), copy(input(1), peer(0))}};
  Plans plans = written(Collective::reduce, 2, {{lends}, {answers}});
  plans.steps(0)[0].lending = Lending::always;
  CHECK_THAT(plans.fault(), mentions("has lent and rank 1 may still read"));
}

TEST_CASE("a division that is missing, early or repeated is rejected") {
  Plans plans = proved(real_plans("ring", Collective::reduce, 3));
  bool& on_the_way = plans.steps(2)[0].completes;
  bool& at_the_root = plans.steps(0)[0].completes;
  on_the_way = true;
  CHECK(plans.fault() ==
        "rank 2, lane 0, step 0: divides block 0, and rank 0, lane 0, step 0 divides it again");
  at_the_root = false;
  CHECK(plans.fault() == "rank 2, lane 0, step 0: divides block 0 before it is complete");
  on_the_way = false;
  CHECK(plans.fault() == "rank 0, lane 0, step 0: completes block 0 but does not divide it");
  plans.steps(1)[0].completes = true;
  CHECK_THAT(plans.fault(), mentions("only a reduction can"));
}

TEST_CASE("ranks that add in different orders are rejected") {
  Plans plans = swap_of_two();
  std::swap(plans.steps(1)[1].sources[0], plans.steps(1)[1].sources[1]);
  CHECK_THAT(plans.fault(), mentions("rank 1, lane 0, step 1: leaves a different expression"));
}

TEST_CASE("a direct algorithm must keep the formula, in one step") {
  Plans reordered = proved(real_plans("one_shot", Collective::reduce, 5));
  std::swap(reordered.steps(0)[0].sources[1], reordered.steps(0)[0].sources[2]);
  CHECK_THAT(reordered.fault(), mentions("in rank order"));

  // Its expression is the formula, but it rounds on the way.
  Plans doubling = proved(real_plans("recursive_doubling", kAllReduce, 4));
  doubling.claim.direct = true;
  CHECK_THAT(doubling.fault(), mentions("in one step"));
}

TEST_CASE("reading what has not been written is rejected") {
  Plans plans = swap_of_two();
  plans.steps(0)[0].sources = {output(0)};
  plans.steps(0)[0].lending = Lending::never;
  CHECK_THAT(plans.fault(), mentions("reads output block 0 before any step has written it"));

  Plans chain = written(
      Collective::broadcast, 1,
      {{{0, {copy(input(0), output(0)), copy(input(0), scratch(0)), copy(scratch(0), peer(1))}}},
       {{0, {copy(peer(0), output(0))}}}});
  const Step send = chain.steps(0).back();
  chain.steps(0).pop_back();
  chain.of[0].lanes.push_back({0, {send}});
  CHECK_THAT(chain.fault(), mentions("reads scratch block 0 before its lane has written it"));
}

TEST_CASE("a block that the rank lacks is rejected") {
  Plans gather = proved(real_plans("direct", Collective::gather, 3));
  gather.steps(1)[0].destinations.push_back(output(1));
  CHECK(gather.fault() == "rank 1, lane 0, step 0: this rank has no output block 1");

  Plans broadcast = proved(real_plans("ring", Collective::broadcast, 3));
  broadcast.steps(2)[0].sources = {input(0)};
  CHECK(broadcast.fault() == "rank 2, lane 0, step 0: this rank has no input block 0");
}

TEST_CASE("plans that do not fit together are rejected") {
  Plans plans = proved(real_plans("circulant", Collective::all_gather, 4));
  std::string reason;
  SECTION("blocks of a message") {
    std::vector<int>& blocks = plans.steps(0).back().blocks;
    std::swap(blocks[0], blocks[1]);
    reason = "expects other blocks";
  }
  SECTION("longest run on one rank") {
    plans.of[3].longest_run = 3;
    reason = "rank 3: its blocks, their starts or its longest run differ";
  }
  SECTION("a run too long") {
    for (Plan& plan : plans.of) plan.longest_run = 1;
    reason = "has a run of 2";
  }
  SECTION("two lanes on a channel") {
    plans.of[0].lanes.push_back(plans.of[0].lanes[0]);
    reason = "shares a channel";
  }
  SECTION("starts that descend") {
    plans = proved(real_plans("ring", kAllReduce, 3));
    for (Plan& plan : plans.of) plan.starts = {{0, 1}, {2, 3}, {1, 3}};
    reason = "ascending";
  }
  CHECK_THAT(plans.fault(), mentions(reason));
}

}  // namespace
}  // namespace ringfold::test
