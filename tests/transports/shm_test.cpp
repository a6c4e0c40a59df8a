// What only the shared-memory transport has.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tests/support/catch.hpp"
#include "tests/transports/allocated.hpp"
#include "transports/shm/headroom.hpp"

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

}  // namespace ringfold::test
