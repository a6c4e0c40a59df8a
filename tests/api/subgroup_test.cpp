// Groups that only their members make.

#include "tests/api/checks.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

TEST_CASE("a subgroup needs only its members, and numbers them as listed") {
  check_job_staying(4, {.transport = GENERATE("shm", "tcp")}, [](Communicator& world) {
    const std::vector<int> listed{3, 0, 2};
    if (world.rank() == 1) return;
    Communicator part = world.subgroup(listed);
    EXPECT(listed[part.rank()] == world.rank());
    const int own[] = {world.rank()};
    std::vector<int> all(3);
    part.all_gather(own, all);
    EXPECT(all == listed);
    check_sum(part, 100'000);
    if (part.rank() == 1) return;
    Communicator inner = part.subgroup(std::vector{2, 0});
    check_sum(inner, 10);
  });
}

TEST_CASE("subgroups of the same ranks are kept apart by their name and their turn") {
  check_job_staying(2, {}, [](Communicator& world) {
    const int both[] = {0, 1};
    std::vector<Communicator> groups(3);
    // The ranks make them in different orders.
    if (world.rank() == 0) groups[2] = world.subgroup(both, "other");
    groups[0] = world.subgroup(both, "twin");
    groups[1] = world.subgroup(both, "twin");
    if (world.rank() == 1) groups[2] = world.subgroup(both, "other");
    std::vector<Terms> terms{{world, 10, 1}, {world, 10, 2}, {world, 10, 3}};
    std::vector<Request> requests;
    for (int i = 0; i < 3; ++i) {
      const int which = world.rank() == 0 ? i : 2 - i;
      requests.push_back(groups[which].all_reduce_async(terms[which].values));
    }
    wait_all(requests);
    for (const Terms& summed : terms) EXPECT(summed.are_summed());
  });
}

TEST_CASE("a member that makes its subgroup late finds the data and the failure of the others") {
  SharedCount gone;
  check_job_staying(2, {.transport = GENERATE("shm", "tcp")}, [&](Communicator& world) {
    const int both[] = {0, 1};
    int value[] = {world.rank() + 7};
    if (world.rank() == 1) gone.reach(1);
    if (world.rank() == 0) {
      world.subgroup(both).send(value, 1);
      world.subgroup(both, "data").send(value, 1);
      world.subgroup(both, "failure").abort("enough");
      return gone.add();
    }
    world.subgroup(both, "data").receive(value, 0);
    EXPECT(value[0] == 7);
    expect_blame(ErrorCode::aborted, 0, "group world/failure: enough",
                 [&] { world.subgroup(both, "failure").barrier(); });
  });
}

TEST_CASE("a bad list of ranks is refused") {
  check_job(2, {}, [](Communicator& world) {
    const int self = world.rank();
    const auto refused = [&](const std::vector<int>& ranks, std::string_view text) {
      expect_error(ErrorCode::invalid_argument, text, [&] { world.subgroup(ranks); });
    };
    refused({}, "does not list");
    refused({1 - self}, "does not list");
    refused({self, self}, "twice");
    refused({self, 2}, "is 2, but the group's ranks are 0 to 1");
    check_sum(world, 10);
  });
}

}  // namespace
}  // namespace ringfold::test
