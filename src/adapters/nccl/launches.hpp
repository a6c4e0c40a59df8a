// The device calls of one group, kept until it ends.
#pragma once

#include <functional>
#include <vector>

#include "comm.hpp"

namespace ringfold::detail::nccl {

// What a group asks of one rank: collectives, in order, and then all transfers as one exchange.
class Lane {
 public:
  using Collective = std::function<void(Communicator&, const CallOptions&)>;

  // Throws unless the communicator can take calls.
  explicit Lane(std::shared_ptr<Comm> comm);

  const Comm& comm() const { return *comm_; }
  int rank() const { return group_.rank(); }
  int size() const { return group_.size(); }

  void add(Collective collective, cudaStream_t stream);
  void add(const Outgoing& send, cudaStream_t stream);
  void add(const Incoming& receive, cudaStream_t stream);

 private:
  friend class Launches;

  std::size_t steps() const;
  void launch(std::size_t step);
  void launch_exchange();
  bool shares_a_stream_with(const Lane& other) const;

  std::shared_ptr<Comm> comm_;
  Communicator group_;
  Clique clique_;
  std::vector<std::pair<Collective, cudaStream_t>> collectives_;
  std::vector<Outgoing> sends_;
  std::vector<Incoming> receives_;
  // Each stream once.
  std::vector<cudaStream_t> collective_streams_;
  std::vector<cudaStream_t> transfer_streams_;
};

class Launches {
 public:
  // Valid until the next call.
  Lane& lane_of(ncclComm_t handle);

  // Enqueues everything, communicator by communicator in the order of their first calls, as NCCL
  // does. If one of several launches fails, all the communicators are aborted, since what was
  // enqueued could wait for the rest.
  void launch();

 private:
  void refuse_shared_streams() const;
  void launch_in_turns();

  // Those of one clique lie side by side.
  std::vector<Lane> lanes_;
};

}  // namespace ringfold::detail::nccl
