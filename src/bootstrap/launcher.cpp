#include "bootstrap/launcher.hpp"

#include <cstdlib>

namespace ringfold::detail {

std::optional<Launcher> detect_launcher() {
  // Slurm comes last because mpirun is often started inside one of its steps.
  static constexpr Launcher kLaunchers[] = {
      {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"a PMI launcher", "PMI_RANK", "PMI_SIZE"},
      {"Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
  };
  for (const Launcher& launcher : kLaunchers) {
    const char* size = std::getenv(launcher.size_variable);
    if (size != nullptr && *size != '\0') return launcher;
  }
  return std::nullopt;
}

}  // namespace ringfold::detail
