// Linked with the objects of a test program, this lets the program run under mpiexec, and gives its
// jobs MPI communicators.
#include "tests/support/stage.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <map>
#include <thread>

#include "ringfold/mpi.hpp"
#include "tests/mpi/stage.hpp"
#include "tests/support/ranks.hpp"

namespace ringfold::test {
namespace {

// MPI's own barrier spins, and so takes the processor from the ranks that are still at work.
void meet() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (auto pause = std::chrono::microseconds(50);;
       pause = std::min(2 * pause, std::chrono::microseconds(5000))) {
    int done = 0;
    for (int tests = 0; tests < 4 && done == 0; ++tests) {
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    if (done != 0) return;
    std::this_thread::sleep_for(pause);
  }
}

class MpiStage final : public Stage {
 public:
  MpiStage() {
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
    EXPECT(level == MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &process_);
    MPI_Comm_size(MPI_COMM_WORLD, &processes_);
    // All would print the same report.
    if (process_ != 0) EXPECT(std::freopen("/dev/null", "w", stdout) != nullptr);
    open_arena();
    stage = this;
  }

  ~MpiStage() override {
    std::fflush(stdout);
    MPI_Finalize();
  }

  std::string run(int size, const std::function<void(int)>& body) override {
    if (size > processes_) return fmt::format("the job needs {} processes", size);
    using Report = std::array<char, 2048>;
    auto* const reports = static_cast<Report*>(map_shared(sizeof(Report) * size));
    meet();
    if (process_ < size) {
      running_ = first_processes(size);
      try {
        body(process_);
      } catch (const std::exception& error) {
        std::snprintf(reports[process_].data(), sizeof(Report), "%s", error.what());
      }
    }
    meet();
    std::string failures;
    for (int rank = 0; rank < size; ++rank) {
      if (reports[rank][0] == 0) continue;
      failures += fmt::format("rank {} threw: {}\n", rank, reports[rank].data());
    }
    munmap(reports, sizeof(Report) * size);
    return failures;
  }

  void* share(std::size_t bytes) override {
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, arena_, used_);
    const off_t page = sysconf(_SC_PAGESIZE);
    used_ += (static_cast<off_t>(bytes) + page - 1) / page * page;
    return memory;
  }

  Context join(const Options& options) override {
    Options chosen = options;
    if (chosen.transport.empty()) chosen.transport = "mpi";
    return from_mpi(running_, chosen);
  }

  MPI_Comm running() const { return running_; }

 private:
  // Only the pages that are used cost memory.
  void open_arena() {
    std::array<int, 2> owner{getpid(), process_ == 0 ? memfd_create("stage", MFD_CLOEXEC) : -1};
    if (process_ == 0) EXPECT(ftruncate(owner[1], off_t{1} << 36) == 0);
    MPI_Bcast(owner.data(), 2, MPI_INT, 0, MPI_COMM_WORLD);
    arena_ = open(fmt::format("/proc/{}/fd/{}", owner[0], owner[1]).c_str(), O_RDWR | O_CLOEXEC);
    EXPECT(arena_ >= 0);
  }

  MPI_Comm first_processes(int size) {
    const auto [entry, is_new] = communicators_.try_emplace(size, MPI_COMM_NULL);
    if (is_new) {
      MPI_Group all = MPI_GROUP_NULL;
      MPI_Group first = MPI_GROUP_NULL;
      int range[1][3] = {{0, size - 1, 1}};
      MPI_Comm_group(MPI_COMM_WORLD, &all);
      MPI_Group_range_incl(all, 1, range, &first);
      MPI_Comm_create_group(MPI_COMM_WORLD, first, 0, &entry->second);
      MPI_Group_free(&first);
      MPI_Group_free(&all);
    }
    return entry->second;
  }

  int process_ = 0;
  int processes_ = 0;
  int arena_ = -1;
  off_t used_ = 0;
  std::map<int, MPI_Comm> communicators_;
  MPI_Comm running_ = MPI_COMM_NULL;
};

MpiStage the_stage;

}  // namespace

int handle_of_running_ranks() { return ringfold_detail_mpi_handle(the_stage.running()); }

}  // namespace ringfold::test
