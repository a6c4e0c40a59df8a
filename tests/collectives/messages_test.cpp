// Sends and receives: matching, progress, failure, and requests that are dropped.

#include <algorithm>
#include <csignal>
#include <numeric>

#include "tests/collectives/layouts.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

using Words = std::vector<int>;

// One travels at once, and the other waits for its receive.
constexpr std::size_t kSmall = 10;
constexpr std::size_t kLarge = 300'001;

Words words(std::size_t count, int first) {
  Words all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

void send(Communicator& group, std::size_t count, int first, int destination, int tag = 0) {
  const Words data = words(count, first);
  group.send(data, destination, tag);
}

CallReport expect_words(Communicator& group, std::size_t count, int first, int source,
                        int tag = 0) {
  Words data(count);
  const CallReport report = group.receive(data, source, tag);
  EXPECT(report.count == count && data == words(count, first));
  return report;
}

// No rank leaves before all are through.
void on_each_transport(int size, const std::function<void(Communicator&)>& body) {
  for (const Layout& layout : one_host_layouts()) {
    SharedCount ended;
    check_layout(size, layout, [&](Communicator& world) {
      try {
        body(world);
      } catch (...) {
        ended.add();
        throw;
      }
      ended.meet(size);
    });
  }
}

TEST_CASE("a message of any size arrives whole, and leaves the rest of a longer buffer alone") {
  on_each_transport(2, [](Communicator& world) {
    for (const std::size_t count : {0, 1, 4095, 4096, 4097, 16384, 65536, 65537, 2'000'000}) {
      Words data = words(count, 5);
      if (world.rank() == 0) {
        const CallReport report = world.send(data, 1, 7);
        EXPECT(report.sent_bytes == 4 * count && report.bound_bytes == 4 * count);
        continue;
      }
      Words got(count + 3, -1);
      const CallReport report = world.receive(got, 0, 7);
      data.resize(count + 3, -1);
      EXPECT(got == data && report.count == count && report.source == 0 && report.tag == 7);
    }
  });
}

TEST_CASE("tags are received in any order, and each tag in the order it was sent") {
  on_each_transport(2, [](Communicator& world) {
    const auto count_of = [](int i) { return i % 4 == 1 ? kLarge : kSmall; };
    if (world.rank() == 0) {
      std::vector<Words> data(30);
      std::vector<Request> sends(30);
      for (int i = 0; i < 30; ++i)
        sends[i] = world.send_async(data[i] = words(count_of(i), i), 1, i % 3);
      return wait_all(sends);
    }
    for (int i = 2; i < 30; i += 3) expect_words(world, count_of(i), i, 0, 2);
    for (int i = 0; i < 30; ++i) {
      if (i % 3 != 2) EXPECT(expect_words(world, count_of(i), i, 0, kAnyTag).tag == i % 3);
    }
  });
}

TEST_CASE("receives are served in the order they were posted") {
  on_each_transport(2, [](Communicator& world) {
    int got[3][1] = {};
    std::vector<Request> receives;
    if (world.rank() == 1) {
      receives.push_back(world.receive_async(got[0], kAnySource, kAnyTag));
      receives.push_back(world.receive_async(got[1], 0, INT32_MAX));
      receives.push_back(world.receive_async(got[2], 0, kAnyTag));
    }
    world.barrier();
    for (int i = 1; i <= 3 && world.rank() == 0; ++i) send(world, 1, i, 1, INT32_MAX);
    wait_all(receives);
    EXPECT(world.rank() == 0 || (got[0][0] == 1 && got[1][0] == 2 && got[2][0] == 3));
  });
}

TEST_CASE("a receive from any source hears every rank, by its number in the group") {
  const std::size_t count = GENERATE(kSmall, kLarge);
  check_layout(5, GENERATE(from_range(all_layouts())), [&](Communicator& world) {
    Communicator reversed = world.split(0, -world.rank());
    for (int round = 0; round < 3; ++round) send(reversed, count, 10 * reversed.rank() + round, 0);
    int heard[5] = {};
    for (int left = 15; left > 0 && reversed.rank() == 0; --left) {
      Words got(count);
      const int source = reversed.receive(got, kAnySource).source;
      EXPECT(got == words(count, 10 * source + heard[source]++));
    }
  });
}

TEST_CASE("a rank may send to itself, before or after it posts the receive") {
  check_job(1, {}, [](Communicator& world) {
    for (const std::size_t count : {std::size_t{0}, kSmall, kLarge}) {
      send(world, count, 1, 0);
      expect_words(world, count, 1, 0);
      Words got(count);
      Request receive = world.receive_async(got, kAnySource);
      EXPECT(!receive.test());
      send(world, count, 2, 0);
      EXPECT(receive.wait().source == 0 && got == words(count, 2));
    }
  });
}

TEST_CASE("a receive that is too short or of another type is refused, and the message stays") {
  const std::size_t count = GENERATE(kSmall, kLarge);
  on_each_transport(2, [&](Communicator& world) {
    if (world.rank() == 0) return send(world, count, 1, 1);
    Words shorter(count - 1);
    std::vector<float> floats(count);
    expect_error(ErrorCode::invalid_argument, "data is too short",
                 [&] { world.receive(shorter, 0); });
    Request other = world.receive_async(floats, kAnySource);
    expect_error(ErrorCode::invalid_argument, "float32", [&] { other.wait(); });
    EXPECT(shorter == Words(count - 1));
    expect_words(world, count, 1, 0);
  });
}

TEST_CASE("all ranks may post all their sends, far beyond their credit, before any receive") {
  const int size = GENERATE(2, 4);
  on_each_transport(size, [&](Communicator& world) {
    constexpr int kMessages = 300;
    const auto count_of = [](int i) { return i % 100 == 0 ? kLarge : i % 2 == 0 ? 4000 : kSmall; };
    std::vector<Words> sent(kMessages);
    std::vector<Request> sends;
    for (int i = 0; i < kMessages; ++i) {
      sent[i] = words(count_of(i), i + world.rank());
      for (int to = 0; to < size; ++to) sends.push_back(world.send_async(sent[i], to, i));
    }
    check_sum(world, 100'000);
    for (int i = kMessages - 1; i >= 0; --i) {
      for (int from = 0; from < size; ++from) expect_words(world, count_of(i), i + from, from, i);
    }
    wait_all(sends);
  });
}

TEST_CASE("a stream of blocking sends waits for a receiver that is late") {
  on_each_transport(2, [](Communicator& world) {
    if (world.rank() == 1) std::this_thread::sleep_for(50ms);
    for (int i = 0; i < 3000; ++i) {
      if (world.rank() == 0) send(world, 1 + i, i, 1);
      if (world.rank() == 1) expect_words(world, 1 + i, i, 0);
    }
  });
}

TEST_CASE("a group of calls may be started in another order on each rank") {
  on_each_transport(3, [](Communicator& world) {
    const int rank = world.rank();
    Communicator groups[] = {world, world.duplicate(), world.duplicate()};
    std::vector<Terms> terms(3, Terms(world, kLarge));
    const Words sent = words(kLarge, rank);
    std::vector<Words> got(3, Words(kLarge));
    std::vector<Request> requests;
    for (int turn = 0; turn < 3; ++turn) {
      const int which = (turn + rank) % 3;
      requests.push_back(groups[which].send_async(sent, (rank + 1) % 3));
      requests.push_back(groups[which].all_reduce_async(terms[which].values));
      requests.push_back(groups[2 - which].receive_async(got[which], (rank + 2) % 3));
    }
    wait_all(requests);
    for (int i = 0; i < 3; ++i)
      EXPECT(terms[i].are_summed() && got[i] == words(kLarge, (rank + 2) % 3));
  });
}

TEST_CASE("a send and a receive advance while their caller makes no call") {
  SharedCount barrier;
  on_each_transport(2, [&](Communicator& world) {
    const Words sent = words(kLarge, 1);
    Words got(kLarge);
    Request requests[2];
    if (world.rank() == 0) {
      requests[0] = world.send_async(sent, 1);
      requests[1] = world.receive_async(got, 1);
    } else {
      expect_words(world, kLarge, 1, 0);
      world.send(sent, 0);
    }
    barrier.meet(2);
    wait_all(requests);
    EXPECT(world.rank() == 1 || got == sent);
  });
}

TEST_CASE("several threads may send and receive on one communicator") {
  on_each_transport(2, [](Communicator& world) {
    const std::string failures = run_ranks(3, Ranks::threads, [&](int tag) {
      for (int i = 0; i < 40; ++i) {
        const std::size_t count = i % 10 == 0 ? kLarge : kSmall;
        if (i % 2 == world.rank()) send(world, count, i + tag, 1 - world.rank(), tag);
        if (i % 2 != world.rank()) expect_words(world, count, i + tag, 1 - world.rank(), tag);
      }
    });
    expect(failures.empty(), failures, __FILE__, __LINE__);
  });
}

TEST_CASE("a send or receive that is out of time names the rank awaited, and ends the group") {
  on_each_transport(3, [](Communicator& world) {
    Communicator groups[] = {world.duplicate(), world.duplicate(), world.duplicate()};
    if (world.rank() != 0) return void(world.barrier());
    Words data(kLarge);
    const CallOptions brief{.timeout = 30ms};
    expect_blame(ErrorCode::timeout, 2, "send", [&] { groups[0].send(data, 2, 0, brief); });
    expect_blame(ErrorCode::timeout, 1, "tag 4", [&] { groups[1].receive(data, 1, 4, brief); });
    expect_error(ErrorCode::timeout, "no rank",
                 [&] { groups[2].receive(data, kAnySource, 0, brief); });
    for (Communicator& group : groups) {
      expect_error(ErrorCode::timeout, "timeout", [&] { group.send(data, 0); });
    }
    world.barrier();
  });
}

TEST_CASE("a send is not out of time while those before it keep moving") {
  check_job(2, {.transport = "shm"}, [](Communicator& world) {
    const Words data = words(kSmall, 1);
    std::vector<Request> sends;
    for (int i = 0; i < 1000; ++i) {
      if (world.rank() == 0) {
        sends.push_back(world.send_async(data, 1, 0, {.timeout = 2s}));
      } else {
        std::this_thread::sleep_for(3ms);
        expect_words(world, kSmall, 1, 0);
      }
    }
    wait_all(sends);
  });
}

TEST_CASE("a send or receive names a peer that has died, whose last messages still arrive") {
  const int kind = GENERATE(0, 1, 2);
  const auto body = [&](Communicator& world) {
    if (world.rank() == 1) {
      for (int tag = 0; tag < 3; ++tag) send(world, kSmall, tag, 0, tag);
      raise(SIGKILL);
    }
    std::this_thread::sleep_for(30ms);
    for (int tag = 2; tag >= 0; --tag) expect_words(world, kSmall, tag, 1, tag);
    Words data(kLarge);
    expect_blame(ErrorCode::peer_failed, 1, "needed by", [&] {
      kind == 0 ? world.send(data, 1) : world.receive(data, kind == 1 ? 1 : kAnySource);
    });
  };
  CHECK(run_job(2, {.transport = GENERATE(as<std::string>{}, "shm", network_transport())}, body,
                Ranks::processes) == "rank 1 died of signal 9\n");
}

TEST_CASE("a receive from any source outlasts ranks that have left") {
  SharedCount left;
  const Options options{.transport = GENERATE(as<std::string>{}, "shm", network_transport())};
  check_job(3, options, [&](Communicator& world) {
    if (world.rank() == 0) {
      expect_words(world, kLarge, 1, kAnySource);
    } else if (world.rank() == 1) {
      world = {};
      left.add();
    } else {
      left.reach(1);
      std::this_thread::sleep_for(150ms);
      send(world, kLarge, 1, 0);
    }
  });
}

TEST_CASE("an abort ends sends and receives on all ranks") {
  SharedCount barrier;
  on_each_transport(3, [&](Communicator& world) {
    const int next = (world.rank() + 1) % 3;
    const Words sent(kLarge);
    Words got(kLarge);
    Request requests[] = {world.send_async(sent, next, 1), world.receive_async(got, next, 2)};
    barrier.meet(3);
    if (world.rank() == 1) world.abort("enough");
    for (Request& request : requests) {
      expect_blame(ErrorCode::aborted, 1, "enough", [&] { request.wait(); });
    }
  });
}

TEST_CASE("a dropped receive takes no message and counts for nothing") {
  on_each_transport(2, [](Communicator& world) {
    for (const int source : {1 - world.rank(), kAnySource}) {
      Words freed(kLarge);
      const Request dropped = world.receive_async(freed, source);
    }
    EXPECT(world.statistics().calls == 0);
    world.barrier();
    if (world.rank() == 0) send(world, kLarge, 1, 1);
    if (world.rank() == 1) expect_words(world, kLarge, 1, 0);
  });
}

TEST_CASE("a dropped send stays on offer, whatever becomes of its buffer") {
  on_each_transport(2, [](Communicator& world) {
    const auto count_of = [](int i) { return i % 20 == 0 ? kLarge : 4000; };
    for (int i = 0; i < 100; ++i) {
      Words data = words(count_of(i), i);
      (void)world.send_async(data, 1 - world.rank());
      std::ranges::fill(data, -1);
    }
    world.barrier();
    for (int i = 0; i < 100; ++i) expect_words(world, count_of(i), i, 1 - world.rank());
  });
}

TEST_CASE("sends are dropped at once however much a peer that makes no call has left unread") {
  SharedCount barrier;
  on_each_transport(2, [&](Communicator& world) {
    std::vector<Communicator> groups(40);
    for (Communicator& group : groups) group = world.duplicate();
    const Words data = words(4096, 1);
    for (int i = 0; i < 40 * 40 && world.rank() == 0; ++i) (void)groups[i % 40].send_async(data, 1);
    barrier.meet(2);
    for (int i = 0; i < 40 * 40 && world.rank() == 1; ++i) expect_words(groups[i % 40], 4096, 1, 0);
    world.barrier();
  });
}

TEST_CASE("requests may be dropped at any moment of their transfer") {
  on_each_transport(2, [](Communicator& world) {
    for (int round = 0; round < 40; ++round) {
      world.barrier();
      Words data = world.rank() == 0 ? words(kLarge, round) : Words(kLarge, -1);
      {
        const Request dropped =
            world.rank() == 0 ? world.send_async(data, 1) : world.receive_async(data, 0);
        std::this_thread::sleep_for(std::chrono::microseconds(round * round));
      }
      if (data[0] == -1) world.receive(data, 0);
      EXPECT(data == words(kLarge, round));
      std::ranges::fill(data, -2);
    }
    world.barrier();
  });
}

TEST_CASE("a group with dropped sends may be destroyed, or its peer may leave") {
  const Options options{.transport = GENERATE(as<std::string>{}, "shm", network_transport())};
  check_job(3, options, [](Communicator& world) {
    const auto drop_sends = [](Communicator group) {
      for (int i = 0; i < 50; ++i) {
        const Words data(i % 10 == 0 ? kLarge : 4000);
        (void)group.send_async(data, (group.rank() + 1) % 3);
      }
    };
    drop_sends(world.duplicate());
    drop_sends(world);
    check_sum(world, kLarge);
    if (world.rank() == 2) return;
    std::this_thread::sleep_for(150ms);
    if (world.rank() == 1) send(world, kLarge, 1, 0, 5);
    if (world.rank() == 0) expect_words(world, kLarge, 1, 1, 5);
  });
}

}  // namespace
}  // namespace ringfold::test
