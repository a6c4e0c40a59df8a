// Making a Context, and its choice of transports.

#include <sys/resource.h>

#include "base/socket.hpp"
#include "tests/api/checks.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

void check_world(const Context& context, int rank, int size) {
  Communicator world = context.world();
  EXPECT(world.rank() == rank && world.size() == size);
  check_sum(world, 1000);
}

void clear_launcher() {
  for (const char* name : {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}) {
    set_variable(name, nullptr);
  }
}

std::uint16_t free_port() {
  using detail::SocketAddress;
  return SocketAddress::of(detail::listen_on(SocketAddress::resolve("127.0.0.1", 0).front()))
      .port();
}

// Shared memory is a file, so this keeps the process from making any.
void forbid_large_files() {
  const rlimit small{1 << 20, 1 << 20};
  EXPECT(setrlimit(RLIMIT_FSIZE, &small) == 0);
}

TEST_CASE("ranks start from the environment") {
  const Options options = on_loopback({.transport = GENERATE("shm", "tcp")});
  const std::string port = std::to_string(free_port());
  check_ranks(3, Ranks::processes, [&](int rank) {
    set_variable("RANK", std::to_string(rank).c_str());
    set_variable("WORLD_SIZE", "3");
    set_variable("MASTER_ADDR", "127.0.0.1");
    set_variable("MASTER_PORT", port.c_str());
    check_world(Context::from_environment(options), rank, 3);
  });
}

TEST_CASE("with no launcher a job has one rank, and with part of one it is refused") {
  check_ranks(1, Ranks::processes, [](int) {
    clear_launcher();
    check_world(Context::from_environment(on_loopback()), 0, 1);
    set_variable("RANK", "2");
    const auto start = [] { Context::from_environment(on_loopback()); };
    expect_error(ErrorCode::invalid_setting, "WORLD_SIZE", start);
    set_variable("WORLD_SIZE", "2");
    expect_error(ErrorCode::invalid_setting, "RANK is \"2\"", start);
  });
}

TEST_CASE("ranks start from a unique id") {
  const Options options = on_loopback({.transport = GENERATE("shm", "tcp")});
  MemoryStore mail;
  check_ranks(3, GENERATE(Ranks::threads, Ranks::processes), [&](int rank) {
    UniqueId id;
    char* bytes = reinterpret_cast<char*>(id.bytes.data());
    if (rank == 1) {
      id = UniqueId::create(options);
      mail.set("id", {bytes, id.bytes.size()});
    }
    await([&] { return mail.get("id").has_value(); });
    mail.get("id")->copy(bytes, id.bytes.size());
    check_world(Context::from_unique_id(id, rank, 3, options), rank, 3);
  });
}

TEST_CASE("a rank may be in two jobs at once, and one's failure spares the other") {
  MemoryStore first;
  MemoryStore second;
  SharedCount summed;
  check_ranks(3, GENERATE(Ranks::threads, Ranks::processes), [&](int rank) {
    const Context one = Context::from_store(first, rank, 3, on_loopback());
    const Context other = Context::from_store(second, 2 - rank, 3, on_loopback());
    check_world(one, rank, 3);
    summed.meet(3);
    one.world().abort();
    check_world(other, 2 - rank, 3);
  });
}

TEST_CASE("a rank or size out of range, or an id that was never made, is refused") {
  MemoryStore store;
  const auto start = [&](int rank, int size) {
    Context::from_store(store, rank, size, on_loopback());
  };
  CHECK_THROWS_WITH(start(2, 2), mentions("rank 2 is out of range"));
  CHECK_THROWS_WITH(start(-1, 2), mentions("rank -1 is out of range"));
  CHECK_THROWS_WITH(start(0, 0), mentions("size"));
  CHECK_THROWS_WITH(Context::from_unique_id({}, 0, 2, on_loopback()), mentions("unique id"));
}

TEST_CASE("a rank that is claimed twice is named") {
  const UniqueId id = UniqueId::create(on_loopback());
  check_ranks(2, Ranks::threads, [&](int) {
    expect_blame(ErrorCode::mismatch, 1, "",
                 [&] { Context::from_unique_id(id, 1, 3, on_loopback()); });
  });
}

TEST_CASE("a rank that never arrives is named") {
  MemoryStore store;
  check_ranks(2, kDefaultRanks, [&](int rank) {
    expect_blame(ErrorCode::timeout, 2, "",
                 [&] { Context::from_store(store, rank, 3, on_loopback({.timeout = 1s})); });
  });
}

TEST_CASE("a rank that cannot make shared memory is reached by tcp") {
  const int limited = GENERATE(0, 2);
  const Options options = on_loopback({.single_copy = GENERATE("on", "off")});
  const std::vector<std::string> algorithms = all_algorithms();
  MemoryStore store;
  check_ranks(4, Ranks::processes, [&](int rank) {
    set_variable("RINGFOLD_LOG", "off");
    if (rank == limited) forbid_large_files();
    Communicator world = Context::from_store(store, rank, 4, options).world();
    for (const std::string& algorithm : algorithms) {
      for (const std::size_t count : {0, 1, 9, 5000, 70'000, 1'500'001}) {
        const CallReport report = check_sum(world, count, {.algorithm = algorithm});
        EXPECT(report.transport == (rank == limited ? "tcp" : "shm+tcp"));
      }
    }
  });
}

TEST_CASE("a list of transports is tried in its order") {
  const bool shm_first = GENERATE(true, false);
  MemoryStore store;
  check_ranks(3, kDefaultRanks, [&](int rank) {
    const Options options = on_loopback(
        {.transport = shm_first ? "SHM, tcp" : "tcp,shm", .host_id = std::to_string(rank / 2)});
    Communicator world = Context::from_store(store, rank, 3, options).world();
    EXPECT(check_sum(world, 9).transport == (shm_first && rank < 2 ? "shm+tcp" : "tcp"));
  });
}

TEST_CASE("forced mpi is refused on all ranks that met without it") {
  MemoryStore store;
  check_ranks(2, kDefaultRanks, [&](int rank) {
    expect_blame(ErrorCode::peer_failed, 0, "did not meet through MPI",
                 [&] { Context::from_store(store, rank, 2, on_loopback({.transport = "mpi"})); });
  });
}

TEST_CASE("forced shm does not fall back, and names the rank that cannot make it") {
  const int limited = GENERATE(2, 0);
  MemoryStore store;
  check_ranks(3, Ranks::processes, [&](int rank) {
    if (rank == limited) forbid_large_files();
    expect_blame(ErrorCode::peer_failed, limited, "ulimit -f",
                 [&] { Context::from_store(store, rank, 3, on_loopback({.transport = "shm"})); });
  });
}

}  // namespace
}  // namespace ringfold::test
