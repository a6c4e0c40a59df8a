// What an ncclComm_t stands for.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "boundary.hpp"
#include "ringfold/communicator.hpp"

namespace ringfold::detail::nccl {

// Equal for the ranks of one communicator that live in this process.
using Clique = std::size_t;

// An operator that ncclRedOpCreatePreMulSum made.
struct Premultiplier {
  ncclDataType_t type;
  double factor;
};

// One rank of one communicator. It exists from the call that asks for it, which may be before its
// group does. Any thread may call.
class Comm {
 public:
  Comm(int its_device, bool is_blocking) : device(its_device), blocking(is_blocking) {}

  const int device;
  const bool blocking;

  // Start-up's two endings. A failure may also come later, and is final.
  void start(Communicator group, Clique clique);
  void fail_with(const Failure& failure);

  // The communicator counts as in progress until the flag is set.
  void busy_until(std::shared_ptr<const std::atomic<bool>> done);
  bool in_progress() const;

  // Throws the error that has ended it, if any.
  void check() const;

  // Throws unless start-up has succeeded and nothing is in progress.
  Communicator group() const;
  // The same, and throws once it has been finalised.
  Communicator open_group() const;
  Clique clique() const;
  // Names the next split of this communicator, alike on all of its ranks.
  Clique next_child(int color);
  // The same for a shrinking to these ranks, in which the others take no part.
  Clique next_remainder(const std::vector<int>& ranks);

  void mark_finalised();
  // Both let go of the group, and so wait for its kernels. A start-up that ends later is aborted.
  void close();
  void abort();

  ncclRedOp_t add_operator(Premultiplier premultiplier);
  Premultiplier find_operator(ncclRedOp_t op) const;
  void remove_operator(ncclRedOp_t op);

 private:
  bool in_progress_locked() const;
  Communicator take_group();

  mutable std::mutex mutex_;
  Communicator group_;
  Clique clique_ = 0;
  std::uint64_t splits_ = 0;
  std::map<std::vector<int>, std::uint64_t> shrinks_;
  std::optional<Failure> failure_;
  std::shared_ptr<const std::atomic<bool>> done_;
  bool finalised_ = false;
  bool closed_ = false;
  std::map<ncclRedOp_t, Premultiplier> operators_;
};

// A handle is a number that is never used again, so one that was destroyed is recognised, and a
// thread may abort a communicator while another is inside a call on it.
ncclComm_t add_handle(std::shared_ptr<Comm> comm);
std::shared_ptr<Comm> find_comm(ncclComm_t handle);
void remove_handle(ncclComm_t handle);

}  // namespace ringfold::detail::nccl
