// Programs that use both MPI and ringfold. MPI starts only once in a process, so each is a job of
// its own: `mpiexec mpi_scenario NAME`. They report by throwing.
#pragma once

#include <mpi.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "ringfold/mpi.hpp"
#include "ringfold/ringfold.hpp"
#include "tests/support/ranks.hpp"

namespace ringfold::test {

using namespace std::chrono_literals;

void live_beside_a_program(int thread_level);
void start_from_communicators();
void outlive_mpi();
void start_from_the_programs_world();
void start_during_a_transfer();
void start_too_late();
void fall_back_from_tcp();
void own_mpi();
void fork_and_shrink();
void exit_beside_a_hung_rank();

// Returns this process's rank in MPI_COMM_WORLD.
int start_mpi(int thread_level = MPI_THREAD_SINGLE);

// Only a hang lasts until its timeout.
inline const Options kOnMpi{.transport = "mpi", .timeout = 60s};

// One rank's terms of a sum that takes several messages.
std::vector<std::int32_t> terms_of(const Communicator& group);
bool is_sum(const std::vector<std::int32_t>& values, const Communicator& group);
CallReport check_sum(Communicator group);

// The program stands between ringfold and a few functions.
struct Spy {
  std::atomic<int> calls_off_main_thread{0};
  std::atomic<int> communicators_freed{0};
  std::atomic<bool> network_is_unreachable{false};
};
extern Spy spy;

}  // namespace ringfold::test
