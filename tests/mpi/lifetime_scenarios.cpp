// How contexts start from MPI, and how they and MPI end.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "tests/mpi/scenarios.hpp"

namespace ringfold::test {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

bool mpi_is_initialized() {
  int initialized = 0;
  MPI_Initialized(&initialized);
  return initialized != 0;
}

void notice_a_rank_that_leaves(int rank) {
  Communicator world = from_mpi(MPI_COMM_WORLD, kOnMpi).world();
  int value[1] = {};
  if (rank == 1) world = {};
  if (rank == 0) {
    const Error error = expect_error(ErrorCode::peer_failed, "closed its context",
                                     [&] { world.receive(value, 1); });
    EXPECT(error.culprit() == 1);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

// Messages that nobody received must not turn up on a communicator that reuses ringfold's number.
void leave_nothing_behind(int rank) {
  constexpr int kRounds = 10;
  const int freed_before = spy.communicators_freed;
  for (int round = 0; round < kRounds; ++round) {
    Communicator world = from_mpi(MPI_COMM_WORLD, kOnMpi).world();
    if (rank == round % 4) world.abort("to tell ranks that are not listening");
    world = {};
    MPI_Comm next = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &next);
    MPI_Barrier(next);
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, next, &found, MPI_STATUS_IGNORE);
    EXPECT(found == 0);
    PMPI_Comm_free(&next);
  }
  EXPECT(spy.communicators_freed - freed_before > kRounds / 2);
}

}  // namespace

void start_from_communicators() {
  const int rank = start_mpi();
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  MPI_Comm between = MPI_COMM_NULL;
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 3 - rank % 2, 0, &between);
  expect_error(kInvalid, "intercommunicator", [&] { from_mpi(between); });
  expect_error(kInvalid, "MPI_COMM_NULL", [] { from_mpi(MPI_COMM_NULL); });
  {
    const Communicator pair = from_mpi(half, kOnMpi).world();
    const Communicator all = from_mpi(MPI_COMM_WORLD, kOnMpi).world();
    MPI_Comm_free(&between);
    MPI_Comm_free(&half);
    EXPECT(pair.size() == 2 && pair.rank() == 1 - rank / 2 && all.size() == 4);
    EXPECT(check_sum(pair).transport == "mpi" && check_sum(all).transport == "mpi");
    check_sum(from_mpi(MPI_COMM_SELF, kOnMpi).world());
  }
  notice_a_rank_that_leaves(rank);
  leave_nothing_behind(rank);
  MPI_Finalize();
}

void outlive_mpi() {
  expect_error(kInvalid, "not initialised", [] { from_mpi(MPI_COMM_WORLD); });
  const int rank = start_mpi(MPI_THREAD_MULTIPLE);
  Communicator world = from_mpi(MPI_COMM_WORLD, kOnMpi).world();
  Communicator waiting = world.duplicate();
  const Communicator without_mpi = from_mpi(MPI_COMM_WORLD, {.transport = "shm"}).world();
  int value[1] = {};
  Request never = waiting.receive_async(value, 1 - rank);
  MPI_Finalize();

  // It may have heard first that its peer has finalised.
  try {
    never.wait();
    EXPECT(false);
  } catch (const Error& error) {
    EXPECT(std::string_view(error.what()).find("finalised") != std::string_view::npos);
  }
  expect_error(ErrorCode::unsupported, "MPI has been finalised", [&] { check_sum(world); });
  check_sum(without_mpi);
  expect_error(kInvalid, "finalised", [] { from_mpi(MPI_COMM_WORLD); });
  expect_error(kInvalid, "finalised", [] { Context::from_environment(kOnMpi); });
}

void start_from_the_programs_world() {
  const int rank = start_mpi();
  const Communicator world = Context::from_environment().world();
  EXPECT(world.rank() == rank && world.size() == 3 && check_sum(world).transport == "shm");
  if (rank == 1) setenv("WORLD_SIZE", "5", 1);
  expect_error(ErrorCode::invalid_setting, "WORLD_SIZE is 5, but the size of MPI_COMM_WORLD is 3",
               [] { Context::from_environment(); });
  unsetenv("WORLD_SIZE");
  setenv("RANK", "0", 1);
  expect_error(ErrorCode::invalid_setting, "RANK is 0", [] { Context::from_environment(); });
  MPI_Finalize();
  EXPECT(spy.communicators_freed == 3);
}

// Over TCP, rank 1 gets its message only if rank 0 keeps MPI moving.
void start_during_a_transfer() {
  const int rank = start_mpi();
  std::vector<char> data(std::size_t{16} << 20);
  const int count = static_cast<int>(data.size());
  const auto during_a_transfer = [&](const std::function<void()>& call) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Isend(data.data(), count, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
    if (rank == 1) MPI_Recv(data.data(), count, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    call();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  };
  Communicator world;
  during_a_transfer([&] { world = from_mpi(MPI_COMM_WORLD, kOnMpi).world(); });
  during_a_transfer([&] { check_sum(world); });
  MPI_Finalize();
}

// Rank 1 comes only once rank 0 has given up.
void start_too_late() {
  const int rank = start_mpi();
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  if (rank == 1) MPI_Barrier(MPI_COMM_WORLD);
  expect_error(ErrorCode::timeout, "not all processes",
               [&] { from_mpi(comm, {.timeout = 200ms}); });
  if (rank == 0) MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}

void fall_back_from_tcp() {
  const int rank = start_mpi();
  const Options options{.timeout = 60s, .host_id = std::to_string(rank / 2)};
  EXPECT(check_sum(from_mpi(MPI_COMM_WORLD, options).world()).transport == "shm+tcp");
  spy.network_is_unreachable = true;
  // TCP tries for half of the timeout.
  const Options brief{.timeout = 6s, .host_id = options.host_id};
  EXPECT(check_sum(from_mpi(MPI_COMM_WORLD, brief).world()).transport == "shm+mpi");
  spy.network_is_unreachable = false;
  MPI_Finalize();
}

// The launcher fails a job whose processes do not finalise MPI.
void own_mpi() {
  bool listed = false;
  for (const FeatureInfo& module : module_info())
    listed |= module.name == "mpi" && module.available;
  EXPECT(listed && !mpi_is_initialized());
  static const Communicator kUntilExit = Context::from_environment(kOnMpi).world();
  int level = 0;
  MPI_Query_thread(&level);
  EXPECT(level == MPI_THREAD_MULTIPLE && kUntilExit.size() == 2);
  EXPECT(check_sum(kUntilExit).transport == "mpi");
  check_sum(Context::from_environment(kOnMpi).world());
}

void fork_and_shrink() {
  Communicator world = Context::from_environment(kOnMpi).world();
  const pid_t child = fork();
  if (child == 0) std::exit(0);
  int status = -1;
  EXPECT(waitpid(child, &status, 0) == child && status == 0);

  Communicator group = world.duplicate();
  check_sum(group);
  world.barrier();
  if (world.rank() != 1) {
    const int stalled[] = {1};
    group = group.shrink({.exclude = stalled});
    EXPECT(group.size() == 2 && check_sum(group).transport == "mpi");
  }
  world.barrier();
}

// The launcher ends rank 1 once rank 0 has exited.
void exit_beside_a_hung_rank() {
  Communicator world = Context::from_environment(kOnMpi).world();
  while (world.rank() == 1) pause();
  expect_error(ErrorCode::timeout, "rank 1", [&] { world.barrier({.timeout = 50ms}); });
  std::puts("rank 0 is leaving");
  std::fflush(stdout);
}

}  // namespace ringfold::test
