#include "bootstrap/mpi.hpp"

#include <dlfcn.h>

#include <atomic>

#include "base/errors.hpp"
#include "bootstrap/launcher.hpp"
#include "bootstrap/loaded_mpi.hpp"

namespace ringfold::detail {
namespace {

thread_local bool aborting = false;
std::atomic<bool> any_timed_out{false};

// The MPI that the process has loaded, seen through the few calls whose arguments are alike in all
// MPIs and that may be made at any time.
class LoadedMpi {
 public:
  void* library() const { return library_; }

  bool running() const {
    return library_ != nullptr && ask("MPI_Initialized") && !ask("MPI_Finalized");
  }

  void require_running() const {
    if (running()) return;
    if (library_ != nullptr && ask("MPI_Finalized")) {
      fail(ErrorCode::invalid_argument, "MPI has been finalised, and cannot be started again");
    }
    fail(ErrorCode::invalid_argument, "MPI is not initialised: call MPI_Init first");
  }

  void require_family(const MpiModule& module) const {
    if (library_ == nullptr) return;
    const MpiIdentity mpi(library_);
    if (mpi.is_of(module.family)) return;
    fail(
        ErrorCode::unsupported,
        "this process uses \"{}\" ({}), but ringfold's mpi module was built for {}: build ringfold "
        "with -DMPI_C_COMPILER=<that MPI's mpicc>, and name the folder of its "
        "libringfold_transport_mpi.so in RINGFOLD_MODULE_PATH",
        mpi.version(), mpi.file(), module.family);
  }

 private:
  bool ask(const char* function) const {
    int answer = 0;
    if (void* address = dlsym(library_, function))
      reinterpret_cast<int (*)(int*)>(address)(&answer);
    return answer != 0;
  }

  void* library_ = find_loaded_mpi();
};

const MpiModule& module_for(const LoadedMpi& mpi, const ModulePath& path) {
  const auto& module =
      *static_cast<const MpiModule*>(load_module("transport_mpi", "ringfold_mpi_module", path));
  if (module.version != kMpiModuleVersion) {
    fail(ErrorCode::unsupported,
         "the mpi module is of another version of ringfold: build it again");
  }
  mpi.require_family(module);
  return module;
}

const MpiModule& bound_module(const LoadedMpi& mpi, const ModulePath& path) {
  const MpiModule& module = module_for(mpi, path);
  module.bind({mpi.library(), [] { return aborting; }, [] { return any_timed_out.load(); }});
  return module;
}

// Null unless the program runs MPI itself, on the processes that a launcher started.
const MpiModule* module_for_launched_world(const JoinOptions& options) {
  const std::optional<Launcher> launcher = detect_launcher();
  if (!launcher) return nullptr;
  const LoadedMpi mpi;
  if (!mpi.running()) return nullptr;
  try {
    const MpiModule& module = bound_module(mpi, options.module_path);
    const int size = module.world_size();
    const bool launched = size > 1 && variable(launcher->size_variable) == std::to_string(size);
    return launched ? &module : nullptr;
  } catch (const Error& error) {
    Log(options.log_level, -1)(LogLevel::info, "the ranks do not meet through MPI: {}",
                               error.what());
    return nullptr;
  }
}

void require_agreement(Exchange& exchange, const char* name, int actual, const char* meaning) {
  if (variable(name).empty() || variable(name) == std::to_string(actual)) return;
  const Error error(
      ErrorCode::invalid_setting,
      fmt::format("{} is {}, but {} MPI_COMM_WORLD is {}; unset RANK and WORLD_SIZE, or make them "
                  "agree with MPI",
                  name, variable(name), meaning, actual));
  exchange.abandon(error);
  throw Error(error);
}

}  // namespace

std::unique_ptr<Exchange> join_by_mpi(int fortran_communicator, const JoinOptions& options) {
  const LoadedMpi mpi;
  mpi.require_running();
  return bound_module(mpi, options.module_path).join(fortran_communicator, options);
}

std::unique_ptr<Exchange> join_by_mpi_world_if_suitable(const JoinOptions& options) {
  const MpiModule* module = options.wants_mpi ? &bound_module(LoadedMpi(), options.module_path)
                                              : module_for_launched_world(options);
  if (module == nullptr) return nullptr;
  module->initialize();
  LoadedMpi().require_running();
  std::unique_ptr<Exchange> exchange = module->join(module->world(), options);
  require_agreement(*exchange, "WORLD_SIZE", exchange->size(), "the size of");
  require_agreement(*exchange, "RANK", exchange->rank(), "this process's rank in");
  // As under another MPI's launcher, where each process is a world of its own.
  if (const std::optional<Launcher> launcher = detect_launcher();
      launcher && exchange->size() == 1 && variable(launcher->size_variable) != "1") {
    fail(
        ErrorCode::invalid_setting,
        "{} is {}, but MPI_COMM_WORLD has one process: start the job with a launcher that suits {}",
        launcher->size_variable, variable(launcher->size_variable), module->family);
  }
  return exchange;
}

std::string describe_mpi(const ModulePath& path) { return module_for(LoadedMpi(), path).summary; }

AbortScope::AbortScope() noexcept { aborting = true; }

AbortScope::~AbortScope() { aborting = false; }

void note_timeout() noexcept { any_timed_out = true; }

}  // namespace ringfold::detail
