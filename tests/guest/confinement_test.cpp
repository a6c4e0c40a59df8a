// Life in a container: no privilege, refused system calls, low limits and few processors.

#include <fmt/core.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "engine/mesh/host_load.hpp"
#include "tests/api/checks.hpp"
#include "tests/guest/footprint.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

namespace fs = std::filesystem;

void drop_privileges() {
  constexpr uid_t kNobody = 65534;
  if (geteuid() != 0) return;
  EXPECT(setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0);
  // As after an exec.
  prctl(PR_SET_DUMPABLE, 1);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void refuse(std::uint32_t call, std::uint32_t error) {
  sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(code), code};
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

void limit(decltype(RLIMIT_AS) resource, rlim_t most) {
  const rlimit both{most, most};
  EXPECT(setrlimit(resource, &both) == 0);
}

// Three ranks of an ordinary user, all confined or only one, must get right sums by `transport`.
void check_confined(std::string_view transport, const std::function<void()>& confine) {
  for (const bool all : {true, false}) {
    MemoryStore store;
    check_ranks(3, Ranks::processes, [&](int rank) {
      drop_privileges();
      set_variable("RINGFOLD_LOG", "off");
      if (all || rank == 1) confine();
      const Context context =
          Context::from_store(store, rank, 3, on_loopback({.single_copy = "on"}));
      Communicator world = context.world();
      for (const std::size_t count : {1, 1000, 500'000}) {
        const std::string_view used = check_sum(world, count).transport;
        expect(used.ends_with(transport), fmt::format("{}, got {}", transport, used), __FILE__,
               __LINE__);
      }
      const Allocation memory = context.allocate(1 << 20);
      std::ranges::fill(memory.as<int>(), rank);
      world.all_reduce_async(memory.as<int>()).wait();
      EXPECT(std::ranges::count(memory.as<int>(), 3) == 1 << 18);
    });
  }
}

TEST_CASE("an ordinary user gets shared memory") {
  check_confined("shm", [] {});
}

TEST_CASE("a system call that is refused costs only speed") {
  const int error = GENERATE(EPERM, ENOSYS);
  const std::pair<int, const char*> cases[] = {
      {SYS_process_vm_readv, "shm"}, {SYS_fallocate, "shm"},         {SYS_madvise, "shm"},
      {SYS_getrandom, "shm"},        {SYS_sched_getaffinity, "shm"}, {SYS_sched_yield, "shm"},
      {SYS_memfd_create, "tcp"},     {SYS_ftruncate, "tcp"}};
  for (const auto& refused : cases) {
    CAPTURE(refused.first, error);
    check_confined(refused.second, [&] { refuse(refused.first, error); });
  }
}

TEST_CASE("a low limit on file size or address space leads to tcp") {
  check_confined("tcp", [] { limit(RLIMIT_FSIZE, 0); });
  check_confined("tcp", [] { limit(RLIMIT_AS, (status_kib("VmSize:") << 10) + (256 << 20)); });
}

TEST_CASE("too few descriptors fail start-up on all ranks and say so, or else the job works") {
  SharedCount worked;
  constexpr int kMostSpare = 14;
  for (int spare = 0; spare <= kMostSpare; ++spare) {
    CAPTURE(spare);
    MemoryStore store;
    check_ranks(3, Ranks::processes, [&](int rank) {
      set_variable("RINGFOLD_LOG", "off");
      close_range(3, ~0U, 0);
      if (rank == 1) limit(RLIMIT_NOFILE, 3 + spare);
      Communicator world;
      try {
        world = Context::from_store(store, rank, 3, on_loopback({.timeout = 4s})).world();
        check_sum(world, 100'000);
        worked.add();
      } catch (const Error& error) {
        const std::string_view text = error.what();
        if (text.find("open files") == text.npos && text.find("ulimit -n") == text.npos) throw;
      }
    });
    CHECK(worked.get() % 3 == 0);
  }
  CHECK((worked.get() > 0 && worked.get() < 3 * kMostSpare));
}

// Runs `body` in a process that has a /dev/shm and a /tmp of its own, of 1 MiB each.
void check_with_tiny_folders(const std::function<void()>& body) {
  SharedCount entered;
  check_ranks(1, Ranks::processes, [&](int) {
    if (unshare(CLONE_NEWNS) != 0) return;
    entered.add();
    EXPECT(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
    for (const char* folder : {"/dev/shm", "/tmp"}) {
      EXPECT(mount("tmpfs", folder, "tmpfs", 0, "size=1m") == 0);
    }
    body();
  });
  if (entered.get() == 0) WARN("SKIPPED: this user may not make a mount namespace");
}

void expect_success(const std::string& failures) {
  if (!failures.empty()) throw std::logic_error(failures);
}

TEST_CASE("a tiny or missing /dev/shm does not matter", "[netns]") {
  const bool missing = GENERATE(false, true);
  check_with_tiny_folders([&] {
    EXPECT(!missing || mount("tmpfs", "/dev", "tmpfs", MS_RDONLY, nullptr) == 0);
    drop_privileges();
    expect_success(run_job(4, {}, [](Communicator& world) {
      Communicator groups[] = {world.duplicate(), world.split(world.rank() / 2),
                               world.split(world.rank() % 2)};
      for (Communicator& group : groups) check_sum(group, 1 << 18);
      EXPECT(check_sum(world, 16 << 20).transport == "shm");
    }));
  });
}

// Kills its rank when that has spoken so many times.
class FatalStore final : public Store {
 public:
  FatalStore(Store& store, int words) : store_(store), words_(words) {}

  void set(std::string_view key, std::string_view value) override {
    if (words_-- == 0) kill(0, SIGKILL);
    store_.set(key, value);
  }
  std::optional<std::string> get(std::string_view key) override { return store_.get(key); }

 private:
  Store& store_;
  int words_;
};

TEST_CASE("ranks that are killed at any stage leave no file, and the job can run again",
          "[netns]") {
  check_with_tiny_folders([] {
    SharedCount started;
    for (int words = 0; started.get() == 0; ++words) {
      MemoryStore store;
      const std::string end = run_ranks(1, Ranks::processes, [&](int) {
        // The job is a process group of its own, which is killed as a whole.
        EXPECT(setpgid(0, 0) == 0);
        expect_success(run_ranks(3, Ranks::processes, [&](int rank) {
          FatalStore fatal(store, rank == 1 ? words : -1);
          Communicator world = Context::from_store(fatal, rank, 3, on_loopback()).world();
          check_sum(world, 1 << 20);
          started.add();
          if (rank == 1) kill(0, SIGKILL);
          for (;;) check_sum(world, 1 << 20);
        }));
      });
      EXPECT(end == "rank 0 died of signal 9\n");
      EXPECT(count_entries("/dev/shm") == 0 && count_entries("/tmp") == 0);
    }
    expect_success(run_job(3, {}, [](Communicator& world) { check_sum(world, 1 << 20); }));
  });
}

void keep_to_processors(int count) {
  cpu_set_t set;
  EXPECT(sched_getaffinity(0, sizeof set, &set) == 0);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set) && count-- <= 0) CPU_CLR(cpu, &set);
  }
  EXPECT(sched_setaffinity(0, sizeof set, &set) == 0);
}

// Spinning until the scheduler steps in would cost each call a millisecond or more of processor
// time, which unlike the clock's does not depend on what else the machine runs.
void sum_without_spinning(Store& store, int rank, int size) {
  const int calls = long_run() ? 10'000 : 500;
  Communicator world = Context::from_store(store, rank, size, on_loopback()).world();
  const double before = processor_seconds();
  for (int call = 0; call < calls; ++call) check_sum(world, 2);
  EXPECT((processor_seconds() - before) / calls < 500e-6);
}

TEST_CASE("ranks that outnumber their processors do not spin away time slices") {
  for (const auto& shape : {std::pair{2, 1}, {2, 2}, {4, 2}, {8, 2}}) {
    const int size = shape.first;
    const int processors = shape.second;
    MemoryStore store;
    check_ranks(size, Ranks::processes, [&](int rank) {
      keep_to_processors(processors);
      EXPECT((detail::crowding({static_cast<std::size_t>(size), detail::own_processor_record()}) >
              1) ||
             size == processors);
      sum_without_spinning(store, rank, size);
    });
  }
}

TEST_CASE("ranks that take turns on a processor sum large buffers round a ring, where they may") {
  const bool reproducible = GENERATE(false, true);
  MemoryStore store;
  check_ranks(4, Ranks::processes, [&](int rank) {
    keep_to_processors(1);
    Communicator world =
        Context::from_store(store, rank, 4, on_loopback({.reproducible = reproducible})).world();
    // Enough to be written past the caches, from an odd address, by every way of copying.
    std::vector<float> memory((std::size_t{1} << 19) + 78);
    const std::span<float> data = std::span(memory).subspan(1);
    for (int call = 0; call < 12; ++call) {
      std::iota(data.begin(), data.end(), static_cast<float>(rank + call));
      EXPECT(world.all_reduce(data).algorithm == (reproducible ? "two_shot" : "ring"));
      for (std::size_t i = 0; i < data.size(); ++i)
        EXPECT(data[i] == static_cast<float>(4 * (i + call) + 6));
    }
    EXPECT(world.all_reduce(data.first(1024)).algorithm == "one_shot");
    EXPECT(world.all_reduce({data.data(), data.size(), DataType::bfloat16}).algorithm ==
           "two_shot");
  });
}

bool write_file(const fs::path& file, const std::string& text) {
  return static_cast<bool>(std::ofstream(file) << text << std::flush);
}

TEST_CASE("the processor quota is the least of any control group above, in either version") {
  const fs::path root = fs::temp_directory_path() / fmt::format("quota-{}", getpid());
  const auto put = [&](const fs::path& file, const std::string& text) {
    fs::create_directories((root / file).parent_path());
    REQUIRE(write_file(root / file, text));
  };
  put("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/job\n0::/slice/job\n");
  put("sys/fs/cgroup/slice/job/cpu.max", "max 100000");
  put("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000");
  put("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1");
  CHECK(!detail::processor_quota(root));
  put("sys/fs/cgroup/cpu.max", "400000 100000");
  CHECK(detail::processor_quota(root) == 4);
  put("sys/fs/cgroup/slice/cpu.max", "150000 100000");
  CHECK(detail::processor_quota(root) == 1.5);
  put("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "50000");
  CHECK(detail::processor_quota(root) == 0.5);
  fs::remove_all(root);
}

TEST_CASE("under a quota of half a processor a wait does not use it up", "[netns]") {
  const bool unified = fs::exists("/sys/fs/cgroup/cgroup.controllers");
  const fs::path group = fs::path(unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu") /
                         fmt::format("ringfold-test-{}", getpid());
  std::error_code ignored;
  const std::shared_ptr<void> on_return(nullptr, [&](void*) { fs::remove(group, ignored); });
  if (!fs::create_directory(group, ignored) ||
      !write_file(group / (unified ? "cpu.max" : "cpu.cfs_quota_us"), "50000")) {
    WARN("SKIPPED: this user may not make a control group with a quota");
    return;
  }
  MemoryStore stores[2];
  check_ranks(2, Ranks::processes, [&](int rank) {
    EXPECT(write_file(group / "cgroup.procs", "0"));
    EXPECT(detail::processor_quota() <= 0.5);
    sum_without_spinning(stores[0], rank, 2);
    Communicator world = Context::from_store(stores[1], rank, 2, on_loopback()).world();
    constexpr int kWaits = 200;
    const double before = processor_seconds();
    for (int wait = 0; wait < kWaits; ++wait) {
      if (rank == 0) std::this_thread::sleep_for(2ms);
      world.barrier();
    }
    EXPECT((processor_seconds() - before) / kWaits < 500e-6);
  });
}

}  // namespace
}  // namespace ringfold::test
