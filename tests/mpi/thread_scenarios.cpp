// ringfold inside a program that has MPI traffic of its own, at each thread level.
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "tests/mpi/scenarios.hpp"

namespace ringfold::test {
namespace {

void on_another_thread(const std::function<void()>& body) {
  std::async(std::launch::async, body).get();
}

bool has_progress_thread() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name == "ringfold") return true;
  }
  return false;
}

// What the program has on MPI_COMM_WORLD, and must find as it left it.
class Belongings {
 public:
  Belongings() {
    const auto on_copy = [](MPI_Comm, int, void* copies, void*, void*, int* copied) {
      ++*static_cast<int*>(copies);
      *copied = 0;
      return MPI_SUCCESS;
    };
    int key = 0;
    MPI_Comm_create_keyval(on_copy, MPI_COMM_NULL_DELETE_FN, &key, &copies_);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, nullptr);
    MPI_Irecv(&received_, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &wildcard_);
  }

  void check(int rank, int size) {
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    EXPECT(copies_ == 0 && handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
    int done = 0;
    MPI_Test(&wildcard_, &done, MPI_STATUS_IGNORE);
    EXPECT(done == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, 1, MPI_COMM_WORLD);
    MPI_Wait(&wildcard_, MPI_STATUS_IGNORE);
    EXPECT(received_ == (rank + size - 1) % size);
  }

 private:
  int copies_ = 0;
  int received_ = -1;
  MPI_Request wildcard_ = MPI_REQUEST_NULL;
};

void advance_by_testing(Communicator& world) {
  std::vector<std::int32_t> values = terms_of(world);
  Request request = world.all_reduce_async(values, Op::sum);
  while (!request.test()) continue;
  EXPECT(is_sum(values, world));
}

// Rank 0 sits in a call of MPI's own until the others' calls, which need it, are through.
void advance_in_the_background(Communicator& world) {
  std::vector<std::int32_t> values = terms_of(world);
  Request request = world.all_reduce_async(values, Op::sum);
  if (world.rank() != 0) request.wait();
  MPI_Barrier(MPI_COMM_WORLD);
  request.wait();
  EXPECT(is_sum(values, world));
}

// Rank 0's own thread is meanwhile in ringfold, or else it tells the others with its next call.
void abort_from_another_thread(Communicator& world, bool during_a_call) {
  Communicator doomed = world.duplicate();
  world.barrier();
  const auto wait_in_vain = [&] {
    int value[1] = {};
    expect_error(ErrorCode::aborted, "enough", [&] { doomed.receive(value, kAnySource); });
  };
  std::future<void> aborter;
  if (world.rank() == 0) {
    aborter = std::async(std::launch::async, [&] {
      if (during_a_call) std::this_thread::sleep_for(20ms);
      doomed.abort("enough");
    });
    if (!during_a_call) aborter.wait();
  }
  wait_in_vain();
  world.barrier();
}

void refuse_other_threads(Communicator& world) {
  Communicator group = world.duplicate();
  on_another_thread([&] {
    expect_error(ErrorCode::unsupported, "main thread", [&] { group.barrier(); });
    expect_error(ErrorCode::unsupported, "main thread",
                 [] { Context::from_mpi_handle(0, kOnMpi); });
  });
  // A rank that went on would send what its refused call had queued, and let another's finish.
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace

void live_beside_a_program(int thread_level) {
  const int rank = start_mpi(thread_level);
  const bool multiple = thread_level == MPI_THREAD_MULTIPLE;
  Belongings belongings;
  Communicator world = from_mpi(MPI_COMM_WORLD, kOnMpi).world();
  const int size = world.size();
  EXPECT(world.rank() == rank && check_sum(world).transport == "mpi");
  advance_by_testing(world);
  EXPECT(has_progress_thread() == multiple);
  if (multiple) {
    advance_in_the_background(world);
  } else {
    expect_error(ErrorCode::unsupported, "MPI_THREAD_MULTIPLE", [&] { world.prepare_device(); });
  }

  if (thread_level != MPI_THREAD_SINGLE) {
    abort_from_another_thread(world, true);
    abort_from_another_thread(world, false);
  }
  if (thread_level == MPI_THREAD_FUNNELED) {
    refuse_other_threads(world);
    on_another_thread([&] { world = {}; });
  }
  EXPECT(multiple || spy.calls_off_main_thread == 0);
  if (thread_level >= MPI_THREAD_SERIALIZED) {
    on_another_thread([&] { check_sum(world); });
    EXPECT(spy.calls_off_main_thread > 0);
  }
  world = {};
  belongings.check(rank, size);
  MPI_Finalize();
  EXPECT(spy.communicators_freed == 1);
}

}  // namespace ringfold::test
