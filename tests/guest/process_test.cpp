// Living in another's process: fork, exit and signals.

#include <fcntl.h>
#include <malloc.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "ringfold/ringfold.h"
#include "tests/api/checks.hpp"
#include "tests/guest/footprint.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

void in_child(const std::function<void()>& body) {
  const std::string failure = run_ranks(1, Ranks::processes, [&](int) {
    alarm(kHang.count());
    body();
  });
  if (!failure.empty()) throw std::logic_error("in the child, " + failure);
}

// Of the kinds that the library keeps. The C library opens files and other sockets in passing.
int count_library_descriptors() {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const auto option = [fd = std::stoi(entry.path().filename())](int name) {
      int value = -1;
      socklen_t length = sizeof value;
      getsockopt(fd, SOL_SOCKET, name, &value, &length);
      return value;
    };
    const std::string target = std::filesystem::read_symlink(entry);
    count += target.starts_with("/memfd:") || target.starts_with("anon_inode:") ||
             option(SO_TYPE) == SOCK_SEQPACKET || option(SO_PROTOCOL) == IPPROTO_TCP;
  }
  return count;
}

// A job of two ranks that are threads.
void run_own_job(const std::string& transport) {
  const UniqueId id = UniqueId::create(on_loopback());
  const std::string failures = run_ranks(2, Ranks::threads, [&](int rank) {
    const Context context = Context::from_unique_id(id, rank, 2, on_loopback({transport}));
    const Allocation memory = context.allocate(1);
    Communicator world = context.world();
    check_sum(world, 1000);
  });
  if (!failures.empty()) throw std::logic_error(failures);
}

TEST_CASE("a forked child does not hide its parent's death") {
  const Options options{.transport = GENERATE(from_range(guest_transports()))};
  CAPTURE(options.transport);
  SharedCount noticed;
  const auto body = [&](Communicator& world) {
    check_sum(world, 100'000, {.algorithm = "one_shot"});
    world.barrier();
    if (world.rank() == 1 && fork() == 0) {
      alarm(2 * kHang.count());
      while (noticed.get() < 2) std::this_thread::sleep_for(1ms);
      _exit(0);
    }
    if (world.rank() == 1) raise(SIGKILL);
    int value[1];
    expect_blame(ErrorCode::peer_failed, 1, "", [&] { world.duplicate().receive(value, 1); });
    noticed.add();
  };
  CHECK(run_job(3, options, body, Ranks::processes) == "rank 1 died of signal 9\n");
  noticed.add(2);
}

TEST_CASE("a forked child may drop what it inherits and exit, and its parent's calls go on") {
  const Options options = on_loopback({.transport = GENERATE(from_range(guest_transports()))});
  CAPTURE(options.transport);
  MemoryStore store;
  SharedCount forked;
  check_ranks(2, Ranks::processes, [&](int rank) {
    const int descriptors = count_library_descriptors();
    std::optional context = Context::from_store(store, rank, 2, options);
    Communicator world = context->world();
    Allocation memory = context->allocate(1 << 20);
    std::ranges::fill(memory.as<int>(), 1);
    world.all_reduce(memory.as<int>());
    if (rank == 1) forked.reach(1);
    Request request = world.all_reduce_async(memory.as<int>());
    if (rank == 0) {
      in_child([&] {
        EXPECT(count_mappings("memfd:") == 0);
        EXPECT(options.transport == "ucx" || count_library_descriptors() == descriptors);
        // These take the numbers that the library's descriptors had.
        for (int i = 0; i < 32; ++i) EXPECT(open("/dev/null", O_RDONLY) >= 0);
        const Footprint before;
        expect_error(ErrorCode::invalid_argument, "fork", [&] { world.barrier(); });
        request = {};
        memory = {};
        world = {};
        context.reset();
        EXPECT(Footprint().descriptors == before.descriptors);
        std::exit(0);
      });
      forked.add();
    }
    request.wait();
    EXPECT(std::ranges::count(memory.as<int>(), 4) == 1 << 18);
    check_sum(world, 100'000);
  });
}

TEST_CASE("a forked child can start a job of its own") {
  const std::string transport = GENERATE(from_range(guest_transports()));
  check_job(2, {.transport = transport}, [&](Communicator& world) {
    world.barrier_async().wait();
    in_child([&] {
      set_variable("RINGFOLD_LOG", "off");
      if (transport != "ucx") return run_own_job(transport);
      EXPECT(run_job(
                 2, {"ucx"}, [](Communicator&) {}, Ranks::threads)
                 .find("forked") != std::string::npos);
      run_own_job("ucx,tcp");
    });
    check_sum(world, 100'000);
  });
}

TEST_CASE("a fork at any moment of another thread's job leaves the child nothing, and no lock") {
  const std::string transport = GENERATE("shm", "tcp");
  check_ranks(1, Ranks::processes, [&](int) {
    const int descriptors = count_library_descriptors();
    std::atomic<bool> enough = false;
    const std::string failures = run_ranks(2, Ranks::threads, [&](int role) {
      const std::shared_ptr<void> on_return(nullptr, [&](void*) { enough = true; });
      while (role == 0 && !enough) run_own_job(transport);
      for (int forks = 0; role == 1 && forks < 100; ++forks) {
        in_child([&] {
          EXPECT(count_library_descriptors() == descriptors && count_mappings("memfd:") == 0);
          if (forks % 4 == 0) run_own_job(transport);
        });
      }
    });
    expect(failures.empty(), failures, __FILE__, __LINE__);
  });
}

TEST_CASE("ranks may start a call, drop everything and exit") {
  for (int run = 0; run < 100; ++run) {
    check_job(2, {}, [](Communicator& world) {
      std::vector<float> data(10'000);
      (void)std::exchange(world, {}).all_reduce_async(data);
      std::exit(0);
    });
  }
}

TEST_CASE("a rank may exit with calls in flight and threads inside calls") {
  const Options options{.transport = GENERATE(from_range(guest_transports()))};
  for (int run = 0; run < 5; ++run) {
    check_job(2, options, [&](Communicator& world) {
      // Whatever is used after it was freed is then garbage.
      mallopt(M_PERTURB, 0xa5);
      std::atomic<int> sums = 0;
      const auto keep_summing = [&](Communicator group, std::size_t count) {
        try {
          for (;; ++sums) check_sum(group, count);
        } catch (const Error&) {
          // The peer has gone first.
          sums += 100;
        }
      };
      std::thread small(keep_summing, world.duplicate(), 2);
      std::thread large(keep_summing, world.duplicate(), 100'000);
      int never[1];
      const Request request = world.receive_async(never, world.rank());
      await([&] { return sums > 10 * run; });
      std::exit(0);
    });
  }
}

TEST_CASE("an exit handler may use a context, start another and fail a call") {
  static Communicator* lasting = nullptr;
  static std::string transport;
  transport = GENERATE(from_range(guest_transports()));
  MemoryStore store;
  check_ranks(2, Ranks::processes, [&](int rank) {
    mallopt(M_PERTURB, 0xa5);
    // Registered first, so it runs after the library's own clean-up.
    std::atexit([] {
      Terms terms(*lasting, 100'000);
      lasting->all_reduce_async(terms.values).wait();
      EXPECT(terms.are_summed());
      *lasting = {};
      run_own_job(transport);
      EXPECT(ringfold_barrier(nullptr, nullptr, nullptr) == RINGFOLD_ERROR_INVALID_ARGUMENT);
      EXPECT(std::string_view(ringfold_last_error()).ends_with("null"));
    });
    run_own_job(transport);
    EXPECT(ringfold_barrier(nullptr, nullptr, nullptr) == RINGFOLD_ERROR_INVALID_ARGUMENT);
    Communicator world = Context::from_store(store, rank, 2, on_loopback({transport})).world();
    lasting = &world;
    std::exit(0);
  });
}

TEST_CASE("no thread of the library takes a signal, and a dead peer raises no SIGPIPE") {
  const Options options{.transport = GENERATE(from_range(guest_transports()))};
  check_job(2, options, [](Communicator& world) {
    std::signal(SIGPIPE, SIG_DFL);
    world.barrier_async().wait();
    sigset_t mine;
    sigemptyset(&mine);
    sigaddset(&mine, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &mine, nullptr);
    kill(getpid(), SIGUSR1);
    world.barrier_async().wait();
    EXPECT(sigwaitinfo(&mine, nullptr) == SIGUSR1);
    if (world.rank() == 1) _exit(0);
    std::vector<char> data(4096);
    expect_blame(ErrorCode::peer_failed, 1, "", [&] {
      for (;;) world.send(data, 1);
    });
  });
}

TEST_CASE("SIGINT ends a rank that is blocked in a call") {
  SharedCount victim;
  const auto body = [&](Communicator& world) {
    if (world.rank() == 1) {
      victim.add(getpid());
      world.barrier();
      return;
    }
    victim.reach(1);
    std::this_thread::sleep_for(20ms);
    kill(static_cast<pid_t>(victim.get()), SIGINT);
    int value[1];
    expect_blame(ErrorCode::peer_failed, 1, "", [&] { world.receive(value, 1); });
  };
  const Options options{.transport = GENERATE(from_range(guest_transports()))};
  CHECK(run_job(2, options, body, Ranks::processes) == "rank 1 died of signal 2\n");
}

TEST_CASE("a log that cannot be written harms nothing") {
  enum Stream { broken_pipe, full_file, closed };
  const Stream stream = GENERATE(broken_pipe, full_file, closed);
  const Options options = on_loopback({.transport = GENERATE("auto", "tcp")});
  MemoryStore store;
  check_ranks(2, Ranks::processes, [&](int rank) {
    std::signal(SIGPIPE, SIG_DFL);
    set_variable("RINGFOLD_LOG", "debug");
    if (int ends[2]; stream == broken_pipe) {
      EXPECT(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    } else if (const rlimit none{}; stream == full_file) {
      EXPECT(dup2(memfd_create("log", 0), STDERR_FILENO) >= 0 &&
             setrlimit(RLIMIT_FSIZE, &none) == 0);
    } else {
      for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(fd);
    }
    Communicator world = Context::from_store(store, rank, 2, options).world();
    for (const std::size_t count : {1, 1000, 100'000}) check_sum(world, count);
    EXPECT(std::ferror(stderr) != 0);
    EXPECT(stream != closed || fcntl(STDERR_FILENO, F_GETFD) < 0);
  });
}

}  // namespace
}  // namespace ringfold::test
