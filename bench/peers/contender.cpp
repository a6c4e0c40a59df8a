// One rank of a job that bench/beside-peers keeps alive, so that rounds of different libraries can
// alternate. It sleeps on a socket in the given folder until it gets a line:
//   COLLECTIVE BYTES CALLS BATCHES
// It answers "none" if its library lacks that collective, and otherwise with the number of wrong
// elements, the time of a flag exchange before and after, and each batch's start and end, in ns.

#include <mpi.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "library.hpp"
#include "shared.hpp"
#include "workload.hpp"

namespace peers {
namespace {

std::int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Collective collective_named(const std::string& name) {
  const std::map<std::string, Collective> all = {{"all_reduce", Collective::all_reduce},
                                                 {"all_reduce_bf16", Collective::all_reduce_bf16},
                                                 {"reduce_scatter", Collective::reduce_scatter},
                                                 {"all_gather", Collective::all_gather},
                                                 {"broadcast", Collective::broadcast},
                                                 {"all_to_all", Collective::all_to_all}};
  return all.at(name);
}

class Contender {
 public:
  explicit Contender(const Job& job) : library_(open_library(job)) {
    if (!job.crowded) flags_.emplace(false);
  }

  std::string version() const { return library_->version(); }

  std::string obey(const std::string& order) {
    std::string name;
    std::size_t bytes = 0;
    int calls = 0;
    int batches = 0;
    std::istringstream(order) >> name >> bytes >> calls >> batches;
    const Collective collective = collective_named(name);
    if (!library_->has(collective)) return "none";
    Workload& workload =
        workloads_.try_emplace({collective, bytes}, *library_, collective, bytes).first->second;

    workload.move_to_other_pages();
    std::string times;
    const std::int64_t before = time_flags();
    for (int batch = 0; batch < batches; ++batch) times += time_batch(workload, calls);
    const std::int64_t after = time_flags();
    return std::to_string(workload.count_wrong()) + " " + std::to_string(before) + " " +
           std::to_string(after) + times;
  }

 private:
  std::string time_batch(Workload& workload, int calls) {
    workload.rewrite();
    MPI_Barrier(MPI_COMM_WORLD);
    const std::int64_t start = now();
    for (int call = 0; call < calls; ++call) {
      if (call > 0) workload.rewrite();
      library_->run(workload.call());
    }
    const std::int64_t end = now();
    // Otherwise a rank that is through would take a processor from one that is not.
    MPI_Barrier(MPI_COMM_WORLD);
    return " " + std::to_string(start) + " " + std::to_string(end);
  }

  // Tells how far apart the cores are just now.
  std::int64_t time_flags() {
    constexpr int kExchanges = 200;
    if (!flags_) return 0;
    MPI_Barrier(MPI_COMM_WORLD);
    std::int64_t best = INT64_MAX;
    for (int attempt = 0; attempt < 3; ++attempt) {
      const std::int64_t start = now();
      for (int i = 0; i < kExchanges; ++i) flags_->exchange();
      best = std::min(best, (now() - start) / kExchanges);
    }
    return best;
  }

  std::unique_ptr<Library> library_;
  std::optional<Flags> flags_;
  std::map<std::pair<Collective, std::size_t>, Workload> workloads_;
};

int dial(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int line = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(line, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    throw std::runtime_error("nobody listens at " + path + ": use bench/beside-peers");
  }
  return line;
}

void serve(const Job& job) {
  Contender contender(job);
  const int line = dial(job.folder + "/orders");
  dprintf(line, "%s\n", contender.version().c_str());
  std::string order;
  for (char letter = 0; recv(line, &letter, 1, 0) == 1;) {
    order += letter;
    if (letter != '\n') continue;
    dprintf(line, "%s\n", contender.obey(order).c_str());
    order.clear();
  }
}

}  // namespace
}  // namespace peers

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    if (argc != 3) throw std::runtime_error("bench/beside-peers starts this program");
    peers::serve({.folder = argv[1], .crowded = std::stoi(argv[2]) < peers::world_size()});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}
