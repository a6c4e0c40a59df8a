#include "adapters/mpi/report.hpp"

#include <atomic>
#include <cctype>
#include <cstdlib>

#include "ringfold/error.hpp"

namespace ringfold::detail::dropin {
namespace {

constexpr const char* kCalls[] = {
    "MPI_Allreduce", "MPI_Reduce",    "MPI_Reduce_scatter", "MPI_Reduce_scatter_block",
    "MPI_Bcast",     "MPI_Allgather", "MPI_Alltoall",       "MPI_Barrier"};
constexpr const char* kReasons[] = {"none",     "datatype",          "operation",
                                    "one_rank", "intercommunicator", "other_job",
                                    "set_up",   "closing",           "invalid"};
static_assert(std::size(kCalls) == CallCounts().size());
static_assert(std::size(kReasons) == static_cast<int>(Reason::invalid) + 1);

using Counter = std::atomic<std::uint64_t>;
Counter taken[std::size(kCalls)];
Counter passed[std::size(kCalls)][std::size(kReasons)];
Counter communicators;
std::atomic<int> world_rank{-1};

void print(const std::string& text) {
  const std::string rank = world_rank < 0 ? "" : "[" + std::to_string(world_rank) + "]";
  std::fputs(("ringfold" + rank + ": " + text + "\n").c_str(), stderr);
}

std::string field(const char* name, std::uint64_t count) {
  return std::string(" ") + name + "=" + std::to_string(count);
}

Failure current_failure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const Error& error) {
    // The other arguments have been checked before.
    if (error.code() == ErrorCode::invalid_argument) return {MPI_ERR_BUFFER, error.what()};
    return {error.code() == ErrorCode::out_of_memory ? MPI_ERR_NO_MEM : MPI_ERR_OTHER,
            error.what()};
  } catch (const std::bad_alloc&) {
    return {MPI_ERR_NO_MEM, "out of memory"};
  } catch (const std::exception& error) {
    return {MPI_ERR_INTERN, error.what()};
  }
}

}  // namespace

void count_passed(Call call, Reason reason) noexcept {
  ++passed[static_cast<int>(call)][static_cast<int>(reason)];
}

void count_taken(const CallCounts& calls) noexcept {
  for (std::size_t call = 0; call < calls.size(); ++call) taken[call] += calls[call];
}

void count_communicator() noexcept { ++communicators; }

void open_report() {
  int rank = -1;
  mpi.Comm_rank(mpi.world, &rank);
  world_rank = rank;
}

void print_report() {
  if (!setting_is("RINGFOLD_LOG", "info") && !setting_is("RINGFOLD_LOG", "debug")) return;
  print("drop-in:" + field("communicators", communicators));
  for (std::size_t call = 0; call < std::size(kCalls); ++call) {
    std::uint64_t total = 0;
    std::string reasons;
    for (std::size_t reason = 0; reason < std::size(kReasons); ++reason) {
      const std::uint64_t count = passed[call][reason];
      total += count;
      if (count != 0) reasons += field(kReasons[reason], count);
    }
    if (taken[call] + total == 0) continue;
    print(std::string("drop-in: ") + kCalls[call] + field("taken", taken[call]) +
          field("passed", total) + reasons);
  }
}

void warn(const std::string& message) {
  if (!setting_is("RINGFOLD_LOG", "off")) print("warning: " + message);
}

int raise_current_error(Call call, MPI_Comm comm) {
  int status = MPI_ERR_NO_MEM;
  try {
    const Failure failure = current_failure();
    status = failure.status;
    // MPI's code has no room for the cause, so this is shown whatever the log level.
    print(std::string(kCalls[static_cast<int>(call)]) + " failed: " + failure.what());
  } catch (const std::bad_alloc&) {
    // The handler is still told.
  }
  mpi.Comm_call_errhandler(comm, status);
  return status;
}

bool setting_is(const char* variable, std::string_view value) {
  const char* text = std::getenv(variable);
  std::string plain;
  for (const unsigned char letter : std::string_view(text != nullptr ? text : "")) {
    if (std::isspace(letter) == 0) plain += static_cast<char>(std::tolower(letter));
  }
  return plain == value;
}

}  // namespace ringfold::detail::dropin
