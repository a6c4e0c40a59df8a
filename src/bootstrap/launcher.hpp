// Recognises launchers by their variables.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/modules.hpp"
#include "bootstrap/invitation.hpp"
#include "bootstrap/protocol.hpp"

namespace ringfold::detail {

// Empty if it is not set.
std::string_view variable(const char* name);

// Throws, naming the variable, unless it is a whole number in that range.
int read_number(const char* name, int lowest, int highest);

// One that does not set RANK and WORLD_SIZE.
struct Launcher {
  const char* name;
  const char* rank_variable;
  const char* size_variable;
  // All processes are on one host if this equals the size.
  const char* local_size_variable;
};

// The launcher that started this process: the innermost, if one ran inside another.
std::optional<Launcher> detect_launcher();

bool all_on_this_host(const Launcher& launcher);

// Nothing if the launcher passes no notes.
std::optional<Launch> launch_by(const Launcher& launcher, const ModulePath& path);

// Nothing unless torchrun started this process, and its own store holds MASTER_PORT.
std::optional<Launch> launch_by_torchrun(int rank);

struct Master {
  std::string host;
  std::uint16_t port = 0;
  // No secret, but it keeps two steps that chance on one port apart.
  Token token{};
};

// In a step of Slurm: its first node, and MASTER_PORT or else a port that follows from the step's
// number.
std::optional<Master> slurm_master();

// "a07" for "a[07-09,12],b3".
std::string first_of_host_list(std::string_view list);

}  // namespace ringfold::detail
