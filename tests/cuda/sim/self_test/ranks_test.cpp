// Several processes or threads, each with a device.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "fixture.hpp"

namespace ringfold::test {
namespace {

constexpr int kMostRanks = 8;

// Memory that all ranks share.
class Board {
 public:
  struct Entry {
    cudaIpcMemHandle_t handle;
    int* pointer;
    pid_t pid;
  };

  explicit Board(int ranks)
      : ranks_(ranks),
        shared_(new (mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Shared{}) {}
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board() { munmap(shared_, sizeof(Shared)); }

  Entry& operator[](int rank) { return shared_->entries.at(rank); }

  void offer(int rank, int* memory) {
    (*this)[rank] = {.pointer = memory, .pid = getpid()};
    OK(cudaIpcGetMemHandle(&(*this)[rank].handle, memory));
  }

  cudaError_t open(int rank, int*& memory) {
    return cudaIpcOpenMemHandle(reinterpret_cast<void**>(&memory), (*this)[rank].handle,
                                cudaIpcMemLazyEnablePeerAccess);
  }

  void meet() {
    const int all = (shared_->arrivals++ / ranks_ + 1) * ranks_;
    for (int naps = 0; shared_->arrivals < all; ++naps) {
      EXPECT(naps < 30'000);
      usleep(1000);
    }
  }

 private:
  struct Shared {
    std::array<Entry, kMostRanks> entries;
    std::atomic<int> arrivals;
  };

  int ranks_;
  Shared* shared_;
};

// Rank 1 exports four zeros from device 1, runs `importer` on device 0, and then `exporter`.
std::string share(const std::function<void(Board&)>& importer,
                  const std::function<void(int*)>& exporter) {
  Board board(2);
  return run_ranks(2, Ranks::processes, [&](int rank) {
    OK(cudaSetDevice(rank));
    if (rank == 1) board.offer(1, zeroed_device_ints(4));
    board.meet();
    if (rank == 0) importer(board);
    board.meet();
    if (rank == 1) exporter(board[1].pointer);
  });
}

TEST_CASE("another process writes through a handle, unless the path is broken") {
  const bool is_broken = GENERATE(false, true);
  const sim::ScopedMachine machine(is_broken ? "loses_writes:0:1=1" : "");
  const auto write = [](Board& board) {
    int* first = nullptr;
    int* second = nullptr;
    OK(board.open(1, first));
    OK(board.open(1, second));
    EXPECT(first == second);
    EXPECT(cudaFree(first) == cudaErrorInvalidValue);
    OK(cudaIpcCloseMemHandle(first));
    OK(launch(Kernel::store, {.to = second, .value = 1}, {1, 4}));
    OK(cudaIpcCloseMemHandle(second));
    EXPECT(cudaIpcCloseMemHandle(second) == cudaErrorInvalidValue);
  };
  check_silent(share(write, [&](int* values) {
    EXPECT(download(values, 4) == (is_broken ? std::vector(4, 0) : counting(1, 4)));
    OK(cudaFree(values));
  }));
}

TEST_CASE("a handle needs a path, though not a device that the importer can see") {
  const bool has_path = GENERATE(false, true);
  const sim::ScopedMachine machine;
  const auto open = [&](Board& board) {
    sim::configure(has_path ? "" : "access:0:1=0");
    setenv("CUDA_VISIBLE_DEVICES", "0", 1);
    int* values = nullptr;
    EXPECT(board.open(1, values) == (has_path ? cudaSuccess : cudaErrorPeerAccessUnsupported));
  };
  check_silent(share(open, [](int*) {}));
}

TEST_CASE("a handle names a whole device allocation, to other processes only") {
  const sim::ScopedMachine machine;
  Board board(1);
  int* values = device_ints(4);
  board.offer(0, values + 2);
  cudaIpcMemHandle_t whole{};
  OK(cudaIpcGetMemHandle(&whole, values));
  CHECK(std::ranges::equal(whole.reserved, board[0].handle.reserved));
  CHECK(board.open(0, values) == cudaErrorDeviceUninitialized);
  CHECK(cudaIpcGetMemHandle(&whole, zeroed_pinned_ints(1)) == cudaErrorInvalidValue);
  board[0] = {};
  CHECK(board.open(0, values) == cudaErrorInvalidValue);
}

TEST_CASE("the handle of freed memory does not open what took its place") {
  const sim::ScopedMachine machine;
  Board board(2);
  check_silent(run_ranks(2, Ranks::processes, [&](int rank) {
    if (rank == 1) {
      board.offer(1, device_ints(4));
      OK(cudaFree(board[1].pointer));
      device_ints(4);
    }
    board.meet();
    int* values = nullptr;
    if (rank == 0) EXPECT(board.open(1, values) == cudaErrorInvalidResourceHandle);
    board.meet();
  }));
}

TEST_CASE("memory may not be freed under an importer, whose mapping survives the exporter") {
  check_dies("has opened by IPC handle and not closed", "", [] {
    Board board(2);
    const std::string failures = run_ranks(2, Ranks::processes, [&](int rank) {
      int* values = nullptr;
      if (rank == 0) board.offer(0, zeroed_device_ints(4));
      board.meet();
      if (rank == 1) OK(board.open(0, values));
      board.meet();
      if (rank == 0) OK(cudaFree(board[0].pointer));
      while (kill(board[0].pid, 0) == 0) usleep(1000);
      OK(launch(Kernel::store, {.to = values}, {1, 4}));
      EXPECT(download(values, 4) == counting(0, 4));
    });
    // Any other outcome ends this process well, which fails the test.
    EXPECT(failures != "rank 0 died of signal 6\n");
  });
}

TEST_CASE("memory may be freed once its importer has died") {
  const sim::ScopedMachine machine;
  Board board(2);
  CHECK(run_ranks(2, Ranks::processes, [&](int rank) {
          board.offer(rank, device_ints(4));
          board.meet();
          int* values = nullptr;
          if (rank == 0) OK(board.open(1, values));
          board.meet();
          if (rank == 0) raise(SIGKILL);
          while (kill(board[0].pid, 0) == 0) usleep(1000);
          OK(cudaFree(board[1].pointer));
        }) == "rank 0 died of signal 9\n");
}

// Device 0 sends sixteen values to device 1, which is already waiting.
void send_between_devices(Bug bug) {
  OK(cudaDeviceEnablePeerAccess(1, 0));
  OK(cudaSetDevice(1));
  int* slot = zeroed_device_ints(16);
  int* flag = zeroed_device_ints(1);
  int* result = device_ints(16);
  OK(launch(Kernel::receive, {.to = result, .from = slot, .flag = flag, .value = 1}, {1, 16}));
  OK(cudaSetDevice(0));
  OK(launch(Kernel::send, {.to = slot, .flag = flag, .value = 1, .bug = bug}, {1, 16}));
  OK(cudaSetDevice(1));
  EXPECT(download(result, 16) == counting(1, 16));
}

TEST_CASE("a flag carries data between devices, and ThreadSanitizer sees when it does not") {
  check_survives("", [] { send_between_devices(Bug::none); });
  if (!kThreadSanitizer) return;
  check_dies("data race", "", [] { send_between_devices(Bug::relaxed_flag); });
  check_dies("data race", "", [] { send_between_devices(Bug::no_barrier); });
}

TEST_CASE("eight ranks of four spinning blocks make progress") {
  constexpr int kBlocks = 4;
  constexpr int kSteps = 14;
  constexpr int kLaunches = 5;
  const sim::ScopedMachine machine;
  Board board(kMostRanks);
  check_silent(run_ranks(kMostRanks, kDefaultRanks, [&](int rank) {
    const int next = (rank + 1) % kMostRanks;
    OK(cudaSetDevice(rank));
    int* steps = zeroed_device_ints(kBlocks);
    board.offer(rank, zeroed_device_ints(kBlocks));
    board.meet();
    int* to = board[next].pointer;
    OK(kDefaultRanks == Ranks::threads ? cudaDeviceEnablePeerAccess(next, 0)
                                       : board.open(next, to));
    for (int i = 1; i <= kLaunches; ++i) {
      OK(launch(Kernel::pass_ring,
                {.to = to, .from = board[rank].pointer, .flag = steps, .value = kSteps},
                {kBlocks, 16}));
      EXPECT(download(steps, kBlocks) == std::vector(kBlocks, i * kSteps));
    }
    board.meet();
  }));
}

}  // namespace
}  // namespace ringfold::test
