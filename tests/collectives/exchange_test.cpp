// Communicator::exchange() on host memory, and what a group with no device says to device calls.

#include <numeric>
#include <vector>

#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"
#include "tests/support/tested_module.hpp"

namespace ringfold::test {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

TEST_CASE("an exchange of large messages among all ranks does not deadlock") {
  static constexpr std::size_t kCount = 300'000;
  const std::string transport = GENERATE(as<std::string>{}, "shm", network_transport());
  CHECK(run_job(3, {.transport = transport}, [](Communicator& world) {
          std::vector<int> own(kCount);
          std::iota(own.begin(), own.end(), world.rank());
          std::vector<std::vector<int>> got(3, std::vector<int>(kCount));
          std::vector<Outgoing> sends;
          std::vector<Incoming> receives;
          for (int peer = 0; peer < 3; ++peer) {
            sends.push_back({own, peer, 7});
            receives.push_back({got[peer], peer, 7});
          }
          EXPECT(world.exchange(sends, receives).sent_bytes == 2 * kCount * sizeof(int));
          for (int peer = 0; peer < 3; ++peer) {
            std::iota(own.begin(), own.end(), peer);
            EXPECT(got[peer] == own);
          }
          EXPECT(world.exchange({}, {}).sent_bytes == 0);
        }) == "");
}

TEST_CASE("an exchange with one bad part moves nothing") {
  CHECK(run_job(1, {}, [](Communicator& world) {
          int data[4] = {1, 2, 3, 4};
          const std::span all(data);
          const Outgoing sends[] = {{all.first(2), 0}};
          const Incoming overlapping[] = {{all.subspan(1, 2), 0}};
          expect_error(kInvalid, "overlaps", [&] { world.exchange(sends, overlapping); });
          const Incoming twice[] = {{all.last(2), 0}, {all.last(1), 0}};
          expect_error(kInvalid, "overlaps", [&] { world.exchange(sends, twice); });
          const Incoming astray[] = {{all.last(2), 1}};
          expect_error(kInvalid, "source", [&] { world.exchange(sends, astray); });

          data[0] = 9;
          const Incoming receives[] = {{all.last(2), 0}};
          world.exchange(sends, receives);
          EXPECT(data[2] == 9 && data[3] == 2);
        }) == "");
}

TEST_CASE("a call that names a stream is refused until the group has a device") {
  CHECK(run_job(2, {}, [](Communicator& world) {
          int data[] = {1};
          const CallOptions on_device{.stream = nullptr};
          expect_error(kInvalid, "prepare_device", [&] { world.all_reduce(data, {}, on_device); });
          expect_error(kInvalid, "prepare_device", [&] { world.send(data, 0, 0, on_device); });
          expect_error(kInvalid, "prepare_device", [&] { world.exchange({}, {}, on_device); });
          expect_error(kInvalid, "_async", [&] { (void)world.barrier_async(on_device); });
          const Error error = expect_error(kInvalid, "must be 0 or more", [&] {
            world.prepare_device(world.rank() == 1 ? -2 : -3);
          });
          EXPECT(error.culprit() == 0);

          world.check();
          world.all_reduce(data);
          EXPECT(data[0] == 2);
        }) == "");
}

TEST_CASE("check() throws what has ended the group") {
  CHECK(run_job(1, {}, [](Communicator& world) {
          world.abort("enough");
          expect_error(ErrorCode::aborted, "enough", [&] { world.check(); });
        }) == "");
}

}  // namespace
}  // namespace ringfold::test
