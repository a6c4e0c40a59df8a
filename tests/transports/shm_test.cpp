// What only the shared-memory transport has.
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/descriptor.hpp"
#include "base/wire.hpp"
#include "tests/support/catch.hpp"
#include "tests/transports/allocated.hpp"
#include "transports/shm/headroom.hpp"
#include "transports/shm/shm.hpp"

namespace ringfold::test {

TEST_CASE("slots of refused loans that are never fetched are used again") {
  constexpr std::uint64_t kChannels = 12;
  check_all([](const Subject& subject, Ranks kind) {
    if (subject.name != "shm with single copy refused") return std::string();
    return run_linked(subject, 2, kind, [](Rank& me) {
      const Letter letter{1, kMaxMessageBytes};
      std::size_t before = 0;
      for (std::uint64_t round = 0; round < 2; ++round) {
        before = shared_bytes();
        std::vector<ChannelPtr> channels;
        for (std::uint64_t id = 0; id < kChannels; ++id) {
          Channel& channel = *channels.emplace_back(me.link().open(round * kChannels + id));
          if (me.rank() == 0) send(me, channel, letter, Sending::lent);
        }
        me.meet_idle();
        for (const ChannelPtr& channel : channels) {
          if (me.rank() == 1 && round == 0) EXPECT(!try_receive(*channel, letter));
        }
        me.meet_idle();
        me.transport().progress();
        channels.clear();
        me.meet_idle();
      }
      EXPECT(shared_bytes() < before + 2 * kMaxMessageBytes);
    });
  });
}

TEST_CASE("a slot that is offered for reuse carries the next message, and is never lost") {
  check_all([](const Subject& subject, Ranks kind) {
    if (subject.name != "shm") return std::string();
    return run_linked(subject, 2, kind, [](Rank& me) {
      const ChannelPtr channel = me.link().open(0);
      std::size_t before = 0;
      // Only every other letter is answered, so the reader has slots to spare.
      for (std::uint64_t number = 0; number < 2000; ++number) {
        if (number == 200) before = shared_bytes();
        const Letter letter{number, number % 4 < 2 ? 1000U : 40'000U};
        if (me.rank() == 0) {
          send(me, *channel, letter);
          if (number % 2 == 0) receive(me, *channel, letter);
          continue;
        }
        me.wait([&] { return channel->poll() != nullptr && channel->writable(letter.bytes); });
        const std::byte* const payload = channel->poll()->data;
        EXPECT(channel->reuse() && letter.matches(payload));
        if (number % 2 == 0) {
          EXPECT(channel->reserve(letter.bytes, nullptr) == payload);
          channel->send(letter.envelope(), payload, letter.bytes, false);
        }
        channel->release();
      }
      EXPECT(shared_bytes() < before + 2 * kMaxMessageBytes);
    });
  });
}

TEST_CASE("a slot that was offered for reuse has one owner after its channel closes") {
  check_all([](const Subject& subject, Ranks kind) {
    if (subject.name != "shm") return std::string();
    return run_linked(subject, 2, kind, [](Rank& me) {
      const Letter own{static_cast<std::uint64_t>(me.rank()), 1000};
      ChannelPtr channel = me.link().open(0);
      if (me.rank() == 0) send(me, *channel, own);
      if (me.rank() == 1) {
        me.wait([&] { return channel->poll() != nullptr; });
        EXPECT(channel->reuse());
      }
      me.meet_idle();
      channel.reset();
      me.meet_idle();
      channel = me.link().open(1);
      EXPECT(channel->writable(own.bytes));
      std::byte* const slot = channel->reserve(own.bytes, nullptr);
      std::copy_n(own.contents(), own.bytes, slot);
      me.meet_idle();
      EXPECT(own.matches(slot));
    });
  });
}

TEST_CASE("the headroom is the least that the host and any control group above leave") {
  namespace fs = std::filesystem;
  const fs::path root =
      fs::temp_directory_path() / ("ringfold-headroom-" + std::to_string(getpid()));
  const auto write = [&](const fs::path& file, const char* text) {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  };
  const auto headroom = [&] { return detail::shm::memory_headroom(root); };
  CHECK(headroom() > std::uint64_t{1} << 60);

  write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 1000 kB\n");
  write("proc/self/cgroup", "4:memory:/old\n0::/job/rank\n");
  write("sys/fs/cgroup/job/rank/memory.max", "max\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  CHECK(headroom() == 1024000);

  write("sys/fs/cgroup/job/memory.max", "5000\n");
  write("sys/fs/cgroup/job/memory.current", "4000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 7\ninactive_file 200\nactive_file 30\n");
  CHECK(headroom() == 1230);

  write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "900\n");
  write("sys/fs/cgroup/memory/old/memory.usage_in_bytes", "901\n");
  CHECK(headroom() == 0);
  fs::remove_all(root);
}

TEST_CASE("shm: strangers at the listener disturb nothing") {
  const Subject shm{"shm", detail::make_shm_transport};
  const std::string failures = run_unconnected(shm, 2, Ranks::processes, [](Rank& me) {
    me.make();
    std::vector<detail::Descriptor> strangers;
    const auto call_and_say = [&](const void* words, std::size_t bytes) {
      sockaddr_un name{.sun_family = AF_UNIX};
      const std::size_t length = me.address_of(0).copy(name.sun_path + 1, sizeof name.sun_path - 1);
      const int socket = strangers.emplace_back(::socket(AF_UNIX, SOCK_SEQPACKET, 0)).get();
      EXPECT(::connect(socket, reinterpret_cast<sockaddr*>(&name),
                       offsetof(sockaddr_un, sun_path) + 1 + length) == 0);
      EXPECT(bytes == 0 || ::send(socket, words, bytes, 0) > 0);
    };
    if (me.rank() == 0) {
      const rlimit fewer_than_strangers{128, 128};
      EXPECT(setrlimit(RLIMIT_NOFILE, &fewer_than_strangers) == 0);
    } else {
      for (std::size_t count = 0; count < 240; ++count) {
        call_and_say(Letter{}.contents(), count % 4 == 0 ? count : 0);
      }
      // The job's id is no secret. Only root can play another user.
      if (seteuid(65534) == 0) {
        const std::string hello = detail::WireWriter().value(me.setup.job_id).value(1).bytes();
        call_and_say(hello.data(), hello.size());
        EXPECT(seteuid(getuid()) == 0);
      }
    }
    me.meet_idle();
    me.connect_to_all();
    exchange_letters(me, 1, 5);
    me.meet();
  });
  INFO(failures);
  CHECK(failures.empty());
}

}  // namespace ringfold::test
