// How a command ends badly: it throws, and main() or the launcher prints one line.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace ringfold::cli {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitNoDevice = 3;

class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& message, int status = kExitFailure)
      : std::runtime_error(message), status_(status) {}

  int status() const noexcept { return status_; }

 private:
  int status_;
};

// The user asked for something that cannot be done as typed.
inline Failure usage_error(const std::string& message) { return Failure(message, kExitUsage); }

// "`what`: " and the text of errno.
Failure system_failure(std::string_view what, int status = kExitFailure);

// The exit status that an exception stands for.
int exit_status(const std::exception& error);

// Writes "ringfold: `message`" to stderr in one piece.
void complain(std::string_view message);

// Writes to stdout at once, so that a pipe shows progress. Throws if the text is lost.
void print(std::string_view text);

}  // namespace ringfold::cli
