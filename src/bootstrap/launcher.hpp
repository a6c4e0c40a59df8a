// Recognises launchers that do not set RANK and WORLD_SIZE.
#pragma once

#include <optional>

namespace ringfold::detail {

struct Launcher {
  const char* name;
  const char* rank_variable;
  const char* size_variable;
};

// The launcher that started this process: the innermost, if one ran inside another.
std::optional<Launcher> detect_launcher();

}  // namespace ringfold::detail
