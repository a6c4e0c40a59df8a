// MPI's own functions and constants, looked up at run time.
#pragma once

#include <stdexcept>
#include <string>
#include <type_traits>

#include "adapters/mpi/body.hpp"

#ifdef OPEN_MPI
// Its constants are addresses of objects in the library. Each use is a search, and may give null.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, object) \
  static_cast<type>(find_mpi_symbol(mpi.process.library, #object))
#endif

namespace ringfold::detail::dropin {

// clang-format off
#define RINGFOLD_PMPI_3(X)                                                                        \
  X(Abort)                                                                                        \
  X(Barrier) X(Comm_call_errhandler) X(Comm_create_keyval) X(Comm_get_attr) X(Comm_group)         \
  X(Comm_rank) X(Comm_set_attr) X(Comm_size) X(Comm_test_inter) X(Finalized) X(Grequest_complete) \
  X(Grequest_start) X(Group_free) X(Group_translate_ranks) X(Initialized) X(Pack) X(Test)         \
  X(Type_commit) X(Type_create_struct) X(Type_free) X(Type_get_contents)                          \
  X(Type_get_envelope) X(Type_get_extent_x) X(Type_get_true_extent_x) X(Type_size_x) X(Unpack)    \
  X(Wait)
// clang-format on
#if MPI_VERSION >= 4
#define RINGFOLD_PMPI(X) RINGFOLD_PMPI_3(X) X(Type_get_contents_c) X(Type_get_envelope_c)
#else
#define RINGFOLD_PMPI(X) RINGFOLD_PMPI_3(X)
#endif

struct Library {
#define RINGFOLD_DECLARE(name) decltype(&PMPI_##name) name;  // NOLINT(bugprone-macro-parentheses)
  RINGFOLD_PMPI(RINGFOLD_DECLARE)
#undef RINGFOLD_DECLARE
  Collectives<int> ordinary;
  Collectives<MPI_Count> large;
  Conversions from_fortran;
  Process process;

  MPI_Comm world;
  MPI_Comm no_communicator;
  MPI_Datatype no_type;
  MPI_Datatype int64;
  MPI_Op max;

  template <typename Count>
  const Collectives<Count>& form() const {
    if constexpr (std::is_same_v<Count, int>) {
      return ordinary;
    } else {
      return large;
    }
  }
};

// Written only by bind(), which comes before all else.
[[gnu::visibility("hidden")]] extern Library mpi;
void bind(const Process& process);

// Between MPI_Init and the end of MPI_Finalize.
bool is_running();

// Thrown by the adapter itself.
struct Failure : std::runtime_error {
  Failure(int mpi_status, const std::string& message)
      : std::runtime_error(message), status(mpi_status) {}

  int status;
};

// Throws unless `status`, which PMPI_<function> returned, is success.
void check(int status, const char* function);

}  // namespace ringfold::detail::dropin
