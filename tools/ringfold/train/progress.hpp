#pragma once

#include <chrono>
#include <string_view>

namespace ringfold::cli {

// One line on stderr that is written over, if that is a terminal.
class Progress {
 public:
  // Shows nothing unless `wanted`.
  explicit Progress(bool wanted);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  // Skips updates that follow each other too closely to be read.
  void show(std::string_view text);
  // Before anything else is printed.
  void clear();

 private:
  bool enabled_;
  bool showing_ = false;
  std::chrono::steady_clock::time_point shown_;
};

}  // namespace ringfold::cli
