// Every call by every algorithm, on each path and for each number of ranks.

#include "tests/collectives/layouts.hpp"
#include "tests/cuda/collectives/device_job.hpp"
#include "tests/cuda/collectives/device_trial.hpp"
#include "tests/cuda/collectives/messages.hpp"
#include "tests/cuda/collectives/platform.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

void check_collectives(Gpu& gpu, std::uint64_t job_seed) {
  const std::size_t most_bytes = long_run() ? lap_bytes() * 3 : lap_bytes() / 2;
  Random shared(job_seed);
  Random own(job_seed + 1 + gpu.rank);
  Batch batch(gpu);
  for (int round = 0; round < (long_run() ? 8 : 1); ++round) {
    for (const Form& form : kForms) {
      for (const std::string& algorithm : algorithms_for(form.collective)) {
        Spec spec = bounded_spec(form, gpu.ranks, most_bytes, shared);
        spec.algorithm = algorithm;
        batch.add(spec, random_placing(own));
      }
    }
  }
  batch.run();
}

void check_passing(Gpu& gpu, const Messages& messages, bool at_once) {
  const Statistics before = gpu.world.statistics();
  gpu.upload();
  call_and_check(gpu, gpu.world, [&] {
    at_once ? messages.exchange(gpu.stream) : messages.pass_one_by_one(gpu.stream);
  });
  gpu.download();
  messages.check();
  const Statistics after = gpu.world.statistics();
  EXPECT(after.calls - before.calls == messages.ends());
  EXPECT(after.sent_bytes - before.sent_bytes == messages.bytes_for_peers());
  gpu.clear();
}

void check_messages(Gpu& gpu, std::uint64_t job_seed) {
  const int ranks = gpu.ranks;
  Random shared(job_seed);
  const auto any_rank = [&] { return static_cast<int>(shared() % ranks); };
  const auto any_type = [&] { return kDataTypes[shared() % std::size(kDataTypes)]; };
  const auto any_count = [&] { return shared() % (std::size_t{1} << shared() % 11); };
  const auto ring = [&](std::size_t count) {
    Messages messages(gpu);
    for (int rank = 0; rank < ranks; ++rank) messages.add(rank, (rank + 1) % ranks, count);
    return messages;
  };

  for (const std::size_t count : {0, 5001}) {
    check_passing(gpu, ring(count), true);
    if (ranks > 1) check_passing(gpu, ring(count), false);
  }

  Messages all_pairs(gpu);
  for (int pair = 0; pair < ranks * ranks; ++pair) {
    const DataType type = any_type();
    all_pairs.add(pair / ranks, pair % ranks, any_count(), type);
  }
  check_passing(gpu, all_pairs, true);

  // Far more between one pair than a mailbox or a kernel's arguments hold.
  Messages many(gpu);
  const int first = any_rank();
  const int second = (first + 1) % ranks;
  for (int i = 0; i < 150; ++i) {
    many.add(i % 3 == 0 ? second : first, i % 3 == 0 ? first : second, shared() % 100);
  }
  check_passing(gpu, many, true);

  // Neither can be sent to the end until the other end has begun to receive.
  Messages large(gpu);
  large.add(first, second, lap_bytes() * 3 / 2 + 1);
  large.add(second, first, lap_bytes() * 3 / 2 + 77);
  check_passing(gpu, large, true);

  check_passing(gpu, Messages(gpu), true);
}

void check_everything(Job job) {
  const std::uint64_t job_seed = seed() + job.ranks * 100 + job.path.name.size();
  job.bytes = 8 * lap_bytes();
  check_device_job(job, [&](Gpu& gpu) {
    check_collectives(gpu, job_seed);
    check_messages(gpu, job_seed);
  });
}

TEST_CASE("every call is right on 1 to 8 ranks over peer access") {
  check_everything({.ranks = GENERATE(range(1, 9)), .path = kPeerAccess});
}

TEST_CASE("every call is right on 1 to 8 ranks over host staging") {
  check_everything({.ranks = GENERATE(range(1, 9)), .path = kHostStaging});
}

TEST_CASE("every call is right on 1 to 8 ranks through the proxy") {
  check_everything({.ranks = GENERATE(range(1, 9)), .path = kProxy});
}

TEST_CASE("every call is right on ranks that are threads", "[unsanitized]") {
  check_everything({.ranks = GENERATE(2, 5), .path = each_path(), .kind = Ranks::threads});
}

TEST_CASE("every call is right on ranks that share a device") {
  check_everything({.ranks = 3, .path = each_path(), .kind = kDefaultRanks, .devices = 1});
  if (kSanitized || is_crowded()) return;
  check_everything({.ranks = 4, .kind = Ranks::threads, .devices = 2});
}

TEST_CASE("every call is right where peer access and the proxy mix") {
  const bool in_turn = GENERATE(false, true);
  Job job{.ranks = 4, .path = kMixed};
  if (in_turn) {
    job.ranks = 5;
    job.path.host_of = [](int rank) { return rank % 2; };
  }
  check_everything(job);
}

TEST_CASE("any rank can be the root of a device call") {
  check_device_job({.ranks = long_run() ? 7 : 3}, [](Gpu& gpu) {
    Random own(seed() + gpu.rank);
    Batch batch(gpu);
    for (const Form& form : kForms) {
      for (const std::string& algorithm : algorithms_for(form.collective)) {
        for (int root = 0; root < gpu.ranks && form.has_root(); ++root) {
          batch.add({form, algorithm, 37, DataType::int32, 4, Op::sum, root, seed() + root},
                    random_placing(own));
        }
      }
    }
    batch.run();
  });
}

TEST_CASE("a device barrier holds every stream until the last rank has come") {
  SharedCount arrived;
  check_device_job({.ranks = 3, .path = each_path()}, [&](Gpu& gpu) {
    long all = 0;
    for (const std::string& algorithm : algorithms_for("barrier")) {
      for (int late = 0; late < gpu.ranks; ++late) {
        if (gpu.rank == late) {
          arrived.reach(all + gpu.ranks - 1);
          std::this_thread::sleep_for(5ms);
        }
        arrived.add();
        call_and_check(gpu, gpu.world, [&] { gpu.world.barrier(gpu.on_stream(algorithm)); });
        all += gpu.ranks;
        EXPECT(arrived.get() >= all);
      }
    }
  });
}

}  // namespace
}  // namespace ringfold::test
