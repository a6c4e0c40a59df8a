#include "bootstrap/launcher.hpp"

#include <bit>
#include <charconv>
#include <cstdlib>
#include <limits>

#include "base/errors.hpp"

namespace ringfold::detail {
namespace {

constexpr int kMost = std::numeric_limits<int>::max();

// Slurm comes last because mpirun is often started inside one of its steps.
constexpr Launcher kLaunchers[] = {
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"a PMI launcher", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
    {"Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"},
};

bool is_pmi(const Launcher& launcher) {
  return std::string_view(launcher.rank_variable) == "PMI_RANK";
}

}  // namespace

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int read_number(const char* name, int lowest, int highest) {
  const std::string_view text = variable(name);
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < lowest ||
      number > highest) {
    fail(ErrorCode::invalid_setting, "{} is \"{}\", but must be a whole number from {} to {}", name,
         text, lowest, highest);
  }
  return number;
}

std::optional<Launcher> detect_launcher() {
  for (const Launcher& launcher : kLaunchers) {
    if (!variable(launcher.size_variable).empty()) return launcher;
  }
  return std::nullopt;
}

bool all_on_this_host(const Launcher& launcher) {
  // srun also acts as a PMI launcher, but counts a host's tasks in its own variable.
  std::string_view local_size = variable(launcher.local_size_variable);
  if (local_size.empty() && is_pmi(launcher)) local_size = variable("SLURM_STEP_TASKS_PER_NODE");
  return local_size == variable(launcher.size_variable);
}

std::optional<Launch> launch_by(const Launcher& launcher, const ModulePath& path) {
  const int rank = read_number(launcher.rank_variable, 0, kMost);
  Launch launch{.is_first = rank == 0, .one_host = all_on_this_host(launcher)};
  if (is_pmi(launcher) && !variable("PMI_FD").empty()) {
    launch.board = open_pmi(read_number("PMI_FD", 0, kMost), rank);
  } else if (!variable("PMIX_NAMESPACE").empty()) {
    launch.board = (*static_cast<const OpenPmix*>(load_module("pmix", kPmixSymbol, path)))();
  } else {
    return std::nullopt;
  }
  return launch;
}

std::optional<Launch> launch_by_torchrun(int rank) {
  if (variable("TORCHELASTIC_USE_AGENT_STORE") != "True") return std::nullopt;
  const auto port = static_cast<std::uint16_t>(read_number("MASTER_PORT", 1, 65535));
  return Launch{.board = open_torchrun_store(std::string(variable("MASTER_ADDR")), port, rank),
                .is_first = rank == 0,
                .one_host = variable("LOCAL_WORLD_SIZE") == variable("WORLD_SIZE")};
}

std::optional<Master> slurm_master() {
  const std::string_view nodes = variable("SLURM_STEP_NODELIST");
  if (nodes.empty()) return std::nullopt;
  // Below the ports that Linux hands out by itself. Steps that are close in time differ.
  constexpr std::uint64_t kFirstPort = 20000;
  constexpr std::uint64_t kPorts = 9973;
  const std::uint64_t job = read_number("SLURM_JOB_ID", 0, kMost);
  const std::uint64_t step = read_number("SLURM_STEP_ID", 0, kMost);
  const std::uint64_t port = variable("MASTER_PORT").empty()
                                 ? kFirstPort + (job * 101 + step) % kPorts
                                 : read_number("MASTER_PORT", 1, 65535);
  return Master{variable("SLURM_STEP_NUM_NODES") == "1" ? "localhost" : first_of_host_list(nodes),
                static_cast<std::uint16_t>(port), std::bit_cast<Token>(std::array{job, step})};
}

std::string first_of_host_list(std::string_view list) {
  std::string host;
  while (!list.empty() && list.front() != ',') {
    if (list.front() == '[') {
      host += list.substr(1, list.find_first_of("-,]") - 1);
      list.remove_prefix(std::min(list.find(']'), list.size() - 1));
    } else {
      host += list.front();
    }
    list.remove_prefix(1);
  }
  return host;
}

}  // namespace ringfold::detail
