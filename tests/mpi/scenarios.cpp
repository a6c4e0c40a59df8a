#include "tests/mpi/scenarios.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <map>

namespace ringfold::test {

Spy spy;

int start_mpi(int thread_level) {
  int provided = 0;
  int rank = 0;
  MPI_Init_thread(nullptr, nullptr, thread_level, &provided);
  EXPECT(provided == thread_level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

std::vector<std::int32_t> terms_of(const Communicator& group) {
  std::vector<std::int32_t> values(300'001);
  for (int i = 0; i < std::ssize(values); ++i) values[i] = (group.rank() + 1) * i;
  return values;
}

bool is_sum(const std::vector<std::int32_t>& values, const Communicator& group) {
  const int factor = group.size() * (group.size() + 1) / 2;
  for (int i = 0; i < std::ssize(values); ++i) {
    if (values[i] != factor * i) return false;
  }
  return true;
}

CallReport check_sum(Communicator group) {
  std::vector<std::int32_t> values = terms_of(group);
  const CallReport report = group.all_reduce(values, Op::sum);
  EXPECT(is_sum(values, group));
  return report;
}

}  // namespace ringfold::test

using namespace ringfold::test;

namespace {

void note_call() {
  if (gettid() != getpid()) ++spy.calls_off_main_thread;
}

}  // namespace

extern "C" {

RINGFOLD_API int MPI_Isend(const void* data, int count, MPI_Datatype type, int peer, int tag,
                           MPI_Comm comm, MPI_Request* request) {
  note_call();
  return PMPI_Isend(data, count, type, peer, tag, comm, request);
}

RINGFOLD_API int MPI_Improbe(int peer, int tag, MPI_Comm comm, int* found, MPI_Message* message,
                             MPI_Status* status) {
  note_call();
  return PMPI_Improbe(peer, tag, comm, found, message, status);
}

RINGFOLD_API int MPI_Comm_free(MPI_Comm* comm) {
  note_call();
  ++spy.communicators_freed;
  return PMPI_Comm_free(comm);
}

RINGFOLD_API int connect(int socket, const sockaddr* address, socklen_t length) {
  if (spy.network_is_unreachable && address->sa_family != AF_UNIX) {
    errno = ENETUNREACH;
    return -1;
  }
  return static_cast<int>(syscall(SYS_connect, socket, address, length));
}
}

int main(int argc, char** argv) {
  const std::map<std::string_view, void (*)()> scenarios{
      {"single", [] { live_beside_a_program(MPI_THREAD_SINGLE); }},
      {"funneled", [] { live_beside_a_program(MPI_THREAD_FUNNELED); }},
      {"serialized", [] { live_beside_a_program(MPI_THREAD_SERIALIZED); }},
      {"multiple", [] { live_beside_a_program(MPI_THREAD_MULTIPLE); }},
      {"communicators", start_from_communicators},
      {"finalize", outlive_mpi},
      {"world", start_from_the_programs_world},
      {"transfer", start_during_a_transfer},
      {"late", start_too_late},
      {"fallback", fall_back_from_tcp},
      {"own", own_mpi},
      {"fork", fork_and_shrink},
      {"hung", exit_beside_a_hung_rank}};
  try {
    EXPECT(argc == 2);
    scenarios.at(argv[1])();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "FAILED: %s\n", error.what());
    return 1;
  }
}
