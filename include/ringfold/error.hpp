#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "ringfold/export.h"

namespace ringfold {

// The values equal those of the C ABI's ringfold_status.
enum class ErrorCode : int {
  invalid_argument = 1,  // Refused before any data moved.
  invalid_setting = 2,   // A bad option or environment variable.
  unsupported = 3,       // Valid, but not possible in this build or on this machine.
  mismatch = 4,          // Ranks disagree about a call or about the job.
  timeout = 5,
  peer_failed = 6,  // Another rank died, left or lost its connection.
  aborted = 7,
  system = 8,  // The operating system refused something.
  out_of_memory = 9,
  internal = 10,  // A fault in ringfold itself.
};

RINGFOLD_API std::string_view to_string(ErrorCode code) noexcept;

// The only exception that ringfold throws. When a rank is to blame, the message starts "rank N".
class RINGFOLD_API Error : public std::runtime_error {
 public:
  static constexpr int kNoRank = -1;

  Error(ErrorCode code, const std::string& message, int culprit = kNoRank)
      : std::runtime_error(message), code_(code), culprit_(culprit) {}

  ErrorCode code() const noexcept { return code_; }

  // The world rank to blame, or kNoRank.
  int culprit() const noexcept { return culprit_; }

 private:
  ErrorCode code_;
  int culprit_;
};

}  // namespace ringfold
