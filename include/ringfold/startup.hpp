// What ranks use to find each other. See Context for the ways to start.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "ringfold/export.h"

namespace ringfold {

// A timeout that never expires.
inline constexpr std::chrono::milliseconds kNoTimeout = std::chrono::milliseconds::max();

// A field left empty takes its RINGFOLD_* environment variable, or else the default.
// docs/settings.md lists the values.
struct Options {
  std::string transport;
  std::string algorithm;
  std::optional<bool> reproducible;
  // How long start-up may wait for a rank, and a call may go without progress.
  std::optional<std::chrono::milliseconds> timeout;
  std::string interface_name;
  std::string single_copy;
  std::string host_id;
  // How long another host may leave this one's packets unanswered before its ranks count as gone.
  std::optional<std::chrono::milliseconds> link_timeout;
  // A secret that all ranks of the job share, and that admits them to it.
  std::string token;
  // Where to write a timeline of this rank's calls.
  std::string trace;
  // For a program that handles signals outside its signal handlers, as interpreters do. A thread
  // that waits for a call of this context asks it about every 50 ms, with nothing locked, so it may
  // make calls itself. If it returns true or throws, that call's group is aborted.
  std::function<bool()> interrupted;
  // For a program with other traffic that moves only while it is asked to, as MPI's does. While
  // calls of this context keep threads waiting, one of those calls it about every 100 microseconds.
  // It must not use the context. If it throws, the calls in flight fail.
  std::function<void()> keep_moving;
};

// Names one job. One process creates it and hands its bytes to every rank by any means.
struct UniqueId {
  // Opens a rendezvous on a thread of this process, which must live until all ranks have started.
  // The rendezvous serves one job, and closes after it or when the timeout passes with no arrival.
  RINGFOLD_API static UniqueId create(const Options& options = {});

  std::array<std::byte, 128> bytes{};
};

// A key-value store that all ranks of one job can reach. It must start without ringfold's keys, so
// give each job a prefix of its own. It is used only during start-up, from the calling thread.
// Keys are short printable text; values are any bytes. Failures are reported by throwing.
class RINGFOLD_API Store {
 public:
  virtual ~Store() = default;

  virtual void set(std::string_view key, std::string_view value) = 0;

  // The value, or nothing if the key is not set yet. Does not wait for it.
  virtual std::optional<std::string> get(std::string_view key) = 0;
};

}  // namespace ringfold
