// What the drop-in tells the user: warnings, errors, and how many calls it took.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "adapters/mpi/library.hpp"

namespace ringfold::detail::dropin {

enum class Call : std::uint8_t {
  allreduce,
  reduce,
  reduce_scatter,
  reduce_scatter_block,
  bcast,
  allgather,
  alltoall,
  barrier,
};
using CallCounts = std::array<std::uint64_t, static_cast<int>(Call::barrier) + 1>;

// Why a call is passed on to MPI. docs/mpi-drop-in.md explains each.
enum class Reason : std::uint8_t {
  none,
  datatype,
  operation,
  one_rank,
  intercommunicator,
  other_job,
  set_up,
  closing,
  invalid,
};

void count_passed(Call call, Reason reason) noexcept;
void count_taken(const CallCounts& calls) noexcept;
void count_communicator() noexcept;

// Learns this process's rank, while MPI can still be asked.
void open_report();
// If RINGFOLD_LOG asks for it.
void print_report();

void warn(const std::string& message);

// Shows the exception being handled, gives it to the error handler, and returns MPI's code for it.
[[gnu::cold]] int raise_current_error(Call call, MPI_Comm comm);

// Whether the variable, without blanks and in lower case, is `value`. libringfold checks it.
bool setting_is(const char* variable, std::string_view value);

}  // namespace ringfold::detail::dropin
