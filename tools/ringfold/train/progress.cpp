#include "train/progress.hpp"

#include <unistd.h>

#include <cstdio>

namespace ringfold::cli {

Progress::Progress(bool wanted) : enabled_(wanted && ::isatty(STDERR_FILENO) == 1) {}

void Progress::show(std::string_view text) {
  if (!enabled_) return;
  const auto now = std::chrono::steady_clock::now();
  if (showing_ && now - shown_ < std::chrono::milliseconds(100)) return;
  std::fprintf(stderr, "\r%.*s\033[K", static_cast<int>(text.size()), text.data());
  shown_ = now;
  showing_ = true;
}

void Progress::clear() {
  if (showing_) std::fputs("\r\033[K", stderr);
  showing_ = false;
}

}  // namespace ringfold::cli
