#include "comm.hpp"

#include <utility>

namespace ringfold::detail::nccl {
namespace {

constexpr std::string_view kAbortReason = "ncclCommAbort was called";

struct Handles {
  std::mutex mutex;
  std::map<ncclComm_t, std::shared_ptr<Comm>> comms;
  std::uintptr_t last = 0x1'0000'0000;
};

// Never destroyed: a program may exit with communicators live, and with other threads inside calls.
Handles& handles() {
  static auto* const all = new Handles;
  return *all;
}

// Shared by all communicators, so that one's operator is unknown to another.
ncclRedOp_t next_operator() {
  static std::atomic<std::uint64_t> made{0};
  return static_cast<ncclRedOp_t>(ncclNumOps + made++ % (ncclMaxRedOp - ncclNumOps));
}

[[noreturn]] void refuse_operator(ncclRedOp_t op) {
  fail(ncclInvalidArgument, "{} is not a live operator that was created for this communicator",
       static_cast<int>(op));
}

}  // namespace

void Comm::start(Communicator group, Clique clique) {
  {
    const std::lock_guard lock(mutex_);
    if (!closed_) {
      group_ = std::move(group);
      clique_ = clique;
      return;
    }
  }
  group.abort(kAbortReason);
}

void Comm::fail_with(const Failure& failure) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = failure;
}

void Comm::busy_until(std::shared_ptr<const std::atomic<bool>> done) {
  const std::lock_guard lock(mutex_);
  done_ = std::move(done);
}

bool Comm::in_progress_locked() const {
  return (done_ && !*done_) || (!group_ && !failure_ && !closed_);
}

bool Comm::in_progress() const {
  const std::lock_guard lock(mutex_);
  return in_progress_locked();
}

void Comm::check() const {
  // Under the lock, so that a thread that only polls is never left with the last copy of the group.
  const std::lock_guard lock(mutex_);
  if (failure_) throw Failure(*failure_);
  if (group_) group_.check();
}

Communicator Comm::group() const {
  const std::lock_guard lock(mutex_);
  if (closed_) fail(ncclInvalidArgument, "the communicator is destroyed");
  if (in_progress_locked()) {
    fail(ncclInvalidArgument,
         "the communicator is not ready; end the group that creates it, or wait until "
         "ncclCommGetAsyncError no longer gives ncclInProgress");
  }
  if (failure_) throw Failure(*failure_);
  return group_;
}

Communicator Comm::open_group() const {
  Communicator open = group();
  const std::lock_guard lock(mutex_);
  if (finalised_) fail(ncclInvalidArgument, "the communicator has been finalised");
  return open;
}

Clique Comm::clique() const {
  const std::lock_guard lock(mutex_);
  return clique_;
}

Clique Comm::next_child(int color) {
  const std::lock_guard lock(mutex_);
  return std::hash<std::string>()(fmt::format("{}/{}.{}", clique_, ++splits_, color));
}

Clique Comm::next_remainder(const std::vector<int>& ranks) {
  const std::lock_guard lock(mutex_);
  std::string name = fmt::format("{}/{}", clique_, ++shrinks_[ranks]);
  for (const int rank : ranks) name += fmt::format("+{}", rank);
  return std::hash<std::string>()(name);
}

void Comm::mark_finalised() {
  const std::lock_guard lock(mutex_);
  finalised_ = true;
}

Communicator Comm::take_group() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  return std::exchange(group_, {});
}

void Comm::close() { take_group(); }

void Comm::abort() {
  if (Communicator taken = take_group()) taken.abort(kAbortReason);
}

ncclRedOp_t Comm::add_operator(Premultiplier premultiplier) {
  const std::lock_guard lock(mutex_);
  for (;;) {
    const ncclRedOp_t op = next_operator();
    if (operators_.emplace(op, premultiplier).second) return op;
  }
}

Premultiplier Comm::find_operator(ncclRedOp_t op) const {
  const std::lock_guard lock(mutex_);
  const auto found = operators_.find(op);
  if (found == operators_.end()) refuse_operator(op);
  return found->second;
}

void Comm::remove_operator(ncclRedOp_t op) {
  const std::lock_guard lock(mutex_);
  if (operators_.erase(op) == 0) refuse_operator(op);
}

ncclComm_t add_handle(std::shared_ptr<Comm> comm) {
  Handles& all = handles();
  const std::lock_guard lock(all.mutex);
  return all.comms.emplace(reinterpret_cast<ncclComm_t>(++all.last), std::move(comm)).first->first;
}

std::shared_ptr<Comm> find_comm(ncclComm_t handle) {
  Handles& all = handles();
  const std::lock_guard lock(all.mutex);
  const auto found = all.comms.find(handle);
  if (found == all.comms.end()) {
    fail(ncclInvalidArgument, "the communicator is {}",
         handle == nullptr ? "null" : "destroyed, or not a handle");
  }
  return found->second;
}

void remove_handle(ncclComm_t handle) {
  Handles& all = handles();
  // Destroyed after the lock is released, because that may wait.
  decltype(all.comms)::node_type doomed;
  const std::lock_guard lock(all.mutex);
  doomed = all.comms.extract(handle);
}

}  // namespace ringfold::detail::nccl
