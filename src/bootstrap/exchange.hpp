// Start-up: the ranks of a job find each other and swap a few small records.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.hpp"
#include "base/modules.hpp"
#include "base/secret.hpp"
#include "ringfold/error.hpp"
#include "ringfold/startup.hpp"
#include "ringfold/transport.hpp"

namespace ringfold::detail {

inline constexpr int kMaxRanks = 1 << 16;
inline constexpr std::size_t kMaxRecordBytes = std::size_t{64} << 10;

struct JoinOptions {
  // Limits each wait for the other ranks. May be kNoTimeout.
  std::chrono::milliseconds timeout{};
  // An interface name or a numeric address of this host; empty to choose one.
  std::string interface_name;
  LogLevel log_level = LogLevel::warn;
  ModulePath module_path;
  // The user has forced the mpi transport.
  bool wants_mpi = false;
  // As in Options.
  std::chrono::milliseconds link_timeout = kNoTimeout;
  std::string token;
  std::function<bool()> interrupted;
};

class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // A numeric address of this host that the other ranks can reach.
  virtual std::string host_address() const = 0;

  // What the ranks proved to the rendezvous without sending it. Zero for ranks that met through a
  // store or MPI, whose records are as private as those are.
  virtual Secret key() const { return {}; }

  // Every rank's record, by rank. All ranks call it the same number of times. Throws, naming the
  // rank, if one never arrives, leaves, or has abandoned start-up.
  virtual std::vector<std::string> all_gather(std::string_view record) = 0;

  // Makes the other ranks' present or next all_gather() throw this cause, blamed on this rank
  // unless it names a culprit already. Does nothing after all_gather() has thrown.
  virtual void abandon(const Error& cause) noexcept = 0;

  // Ranks that met through MPI can also move their data through it. The transport may outlive the
  // exchange.
  virtual bool has_transport() const { return false; }
  virtual std::unique_ptr<transport::Transport> make_transport(const transport::Setup&) {
    throw Error(ErrorCode::unsupported,
                "the ranks did not meet through MPI: start them with an MPI launcher and "
                "Context::from_environment(), or from an MPI_Comm");
  }
};

std::unique_ptr<Exchange> join_from_environment(const JoinOptions& options);
std::unique_ptr<Exchange> join_by_unique_id(const UniqueId& id, int rank, int size,
                                            const JoinOptions& options);
// The store must outlive the exchange.
std::unique_ptr<Exchange> join_by_store(Store& store, int rank, int size,
                                        const JoinOptions& options);

UniqueId open_rendezvous(const JoinOptions& options);

}  // namespace ringfold::detail
