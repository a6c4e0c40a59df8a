// Start-up: the ranks of a job find each other and swap a few small records.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.hpp"
#include "ringfold/error.hpp"
#include "ringfold/startup.hpp"

namespace ringfold::detail {

inline constexpr int kMaxRanks = 1 << 16;
inline constexpr std::size_t kMaxRecordBytes = std::size_t{64} << 10;

struct JoinOptions {
  // Limits each wait for the other ranks. May be kNoTimeout.
  std::chrono::milliseconds timeout{};
  // An interface name or a numeric address of this host; empty to choose one.
  std::string interface_name;
  LogLevel log_level = LogLevel::warn;
};

class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // A numeric address of this host that the other ranks can reach.
  virtual std::string host_address() const = 0;

  // Every rank's record, by rank. All ranks call it the same number of times. Throws, naming the
  // rank, if one never arrives, leaves, or has abandoned start-up.
  virtual std::vector<std::string> all_gather(std::string_view record) = 0;

  // Makes the other ranks' present or next all_gather() throw this cause, blamed on this rank
  // unless it names a culprit already. Does nothing after all_gather() has thrown.
  virtual void abandon(const Error& cause) noexcept = 0;
};

std::unique_ptr<Exchange> join_from_environment(const JoinOptions& options);
std::unique_ptr<Exchange> join_by_unique_id(const UniqueId& id, int rank, int size,
                                            const JoinOptions& options);
// The store must outlive the exchange.
std::unique_ptr<Exchange> join_by_store(Store& store, int rank, int size,
                                        const JoinOptions& options);

UniqueId open_rendezvous(const JoinOptions& options);

}  // namespace ringfold::detail
