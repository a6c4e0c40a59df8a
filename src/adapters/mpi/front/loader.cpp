#include "adapters/mpi/front/loader.hpp"

#include <pthread.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

namespace ringfold::detail::dropin {
namespace {

constexpr char kBodyFile[] = "ringfold/libringfold_mpi_body.so";

// The arguments may not even have the widths that were expected, so the call cannot be passed on.
// Exit handlers are left out because they may call MPI again.
template <typename... Args>
[[noreturn]] void stop(const char* format, Args... args) {
  char reason[2 * PATH_MAX];
  std::snprintf(reason, sizeof reason, format, args...);
  std::fflush(nullptr);
  dprintf(STDERR_FILENO, "ringfold: libringfold_mpi.so cannot be used: %s\n", reason);
  _exit(EXIT_FAILURE);
}

void* open_in(const char* folder) {
  char file[2 * PATH_MAX];
  std::snprintf(file, sizeof file, "%s/%s", folder, kBodyFile);
  return dlopen(file, RTLD_NOW | RTLD_LOCAL);
}

void* open_module() {
  // $ORIGIN holds even if the path was relative and the program has changed folder since.
  if (void* module = open_in("$ORIGIN")) return module;
  char why[PATH_MAX];
  std::snprintf(why, sizeof why, "%s", dlerror());
  // The front may have been loaded through a link.
  char folder[PATH_MAX];
  if (Dl_info own{}; dladdr(kBodyFile, &own) != 0 && realpath(own.dli_fname, folder) != nullptr) {
    *std::strrchr(folder, '/') = '\0';
    if (void* module = open_in(folder)) return module;
  }
  stop("it needs %s beside it (%s)", kBodyFile, why);
}

template <typename Function>
void find_hidden(void* library, const char* pmpi_name, Function& function) {
  void* address = dlsym(RTLD_NEXT, pmpi_name + 1);
  if (address == nullptr) address = dlsym(library, pmpi_name);
  if (address == nullptr) stop("this process's MPI has no %s", pmpi_name);
  function = reinterpret_cast<Function>(address);
}

void load() {
  Process process{.library = find_loaded_mpi()};
  if (process.library == nullptr) stop("%s", "an MPI function was called, but no MPI is loaded");
  if (const MpiIdentity mpi(process.library); !mpi.is_of(kFamily)) {
    stop(
        "it was built for %s, but this process uses \"%s\" (%s); build ringfold with "
        "-DMPI_C_COMPILER=<that MPI's mpicc>",
        kFamily, mpi.version(), mpi.file());
  }
  find_hidden(process.library, "PMPI_Init", process.Init);
  find_hidden(process.library, "PMPI_Init_thread", process.Init_thread);
  find_hidden(process.library, "PMPI_Comm_free", process.Comm_free);
  find_hidden(process.library, "PMPI_Comm_disconnect", process.Comm_disconnect);
  find_hidden(process.library, "PMPI_Finalize", process.Finalize);

  auto* const open = reinterpret_cast<OpenBody*>(dlsym(open_module(), kOpenBody));
  if (open == nullptr) stop("%s is of another version of ringfold", kBodyFile);
  if (const char* obstacle = open(process, kFamily, loaded_body)) stop("%s", obstacle);
  is_loaded.store(true, std::memory_order_release);
}

}  // namespace

Body loaded_body;
std::atomic<bool> is_loaded{false};

void load_body() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
}

}  // namespace ringfold::detail::dropin
