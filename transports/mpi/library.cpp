#include "transports/mpi/library.hpp"

#include <dlfcn.h>

#include <cstring>
#include <mutex>

#include "base/errors.hpp"
#include "bootstrap/loaded_mpi.hpp"

namespace ringfold::detail::mpi {
namespace {

constinit Library bound{};

void* load_own_mpi() {
  // Global, because some MPIs' plug-ins expect to find its symbols there.
  constexpr int kFlags = RTLD_NOW | RTLD_GLOBAL;
  const char* const file = RINGFOLD_MPI_LIBRARY;
  void* handle = dlopen(file, kFlags);
  if (handle == nullptr) handle = dlopen(std::strrchr(file, '/') + 1, kFlags);
  if (handle == nullptr) {
    fail(ErrorCode::unsupported, "MPI cannot be loaded ({}): name its folder in LD_LIBRARY_PATH",
         dlerror());
  }
  return handle;
}

Library look_up(const MpiProcess& process) {
  void* const handle = process.library != nullptr ? process.library : load_own_mpi();
  const auto find = [&](const char* name) {
    void* address = find_mpi_symbol(handle, name);
    if (address == nullptr) fail(ErrorCode::unsupported, "this process's MPI has no {}", name);
    return address;
  };

  Library found{};
#define RINGFOLD_FIND(name) found.name = reinterpret_cast<decltype(found.name)>(find("MPI_" #name));
  RINGFOLD_MPI_FUNCTIONS(RINGFOLD_FIND)

#ifdef OPEN_MPI
  // Its constants are addresses of objects in the library.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, object) static_cast<type>(find(#object))
  found.from_fortran = reinterpret_cast<decltype(found.from_fortran)>(find("MPI_Comm_f2c"));
  found.to_fortran = reinterpret_cast<decltype(found.to_fortran)>(find("MPI_Comm_c2f"));
#else
  found.from_fortran = [](MPI_Fint number) -> MPI_Comm { return number; };
  found.to_fortran = [](MPI_Comm comm) -> MPI_Fint { return comm; };
#endif
  found.world = MPI_COMM_WORLD;
  found.self = MPI_COMM_SELF;
  found.no_communicator = MPI_COMM_NULL;
  found.no_request = MPI_REQUEST_NULL;
  found.byte = MPI_BYTE;
  found.uint64 = MPI_UINT64_T;
  found.sum = MPI_SUM;
  found.errors_return = MPI_ERRORS_RETURN;
  found.process = process;
  return found;
}

}  // namespace

void bind(const MpiProcess& process) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (bound.Isend == nullptr) bound = look_up(process);
}

const Library& library() { return bound; }

void check(int status, const char* function) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  bound.Error_string(status, text, &length);
  fail(ErrorCode::system, "MPI_{} failed: {}", function, static_cast<const char*>(text));
}

int thread_level() {
  int level = MPI_THREAD_SINGLE;
  check(bound.Query_thread(&level), "Query_thread");
  return level;
}

bool is_entitled_thread() {
  int is_main = 0;
  check(bound.Is_thread_main(&is_main), "Is_thread_main");
  return is_main != 0 || thread_level() >= MPI_THREAD_SERIALIZED;
}

}  // namespace ringfold::detail::mpi
