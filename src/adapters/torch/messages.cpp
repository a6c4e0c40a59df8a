#include "adapters/torch/messages.hpp"

#include <ATen/core/LegacyTypeDispatch.h>

#include "adapters/torch/errors.hpp"
#include "adapters/torch/process.hpp"
#include "ringfold/error.hpp"

namespace ringfold::pytorch {
namespace {

Job outline_of(const Message& message) {
  if (message.sends)
    return {c10d::OpType::SEND, "ringfold:send", {message.tensor}, {message.tensor}};
  if (message.peer)
    return {c10d::OpType::RECV, "ringfold:recv", {message.tensor}, {message.tensor}};
  return {
      c10d::OpType::RECVANYSOURCE, "ringfold:recvAnySource", {message.tensor}, {message.tensor}};
}

// The world rank that keeps this one waiting for `peer`, perhaps through others. Messages are timed
// here and not by the library, so that is asked by way of a call which can only time out. Ranks
// have a third of that call's timeout to answer.
int find_culprit(Communicator& group, int peer, std::chrono::milliseconds timeout) {
  constexpr std::chrono::milliseconds kLongestProbe{1500};
  try {
    const int pair[] = {group.rank(), peer};
    group.subgroup(pair, "overdue")
        .receive({}, 1, 0, {.timeout = std::min(timeout, kLongestProbe)});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::timeout && error.culprit() != Error::kNoRank) {
      return error.culprit();
    }
  }
  return group.world_ranks()[peer];
}

void throw_if_aborted(const Communicator& group) try { group.check(); } catch (const Error& error) {
  if (error.code() == ErrorCode::aborted) throw;
}

class MessageWork final : public Work {
 public:
  MessageWork(const Message& message, Ticket ticket, Timeout timeout)
      : Work(outline_of(message), ticket),
        message_(message),
        timeout_(timeout),
        source_(message.peer.value_or(-1)) {}

  ~MessageWork() override {
    if (!birthplace_.is_here()) {
      abandon(request_);
      abandon(group_);
    } else if (!has_outcome()) {
      // A receive that has met its message is seen through.
      const WithoutGil without_gil;
      request_ = {};
    }
  }

  void start(Communicator group) {
    try {
      const CallOptions options{.timeout = timeout_ ? Timeout(kNoTimeout) : std::nullopt};
      const at::AutoDispatchBelowADInplaceOrView below_autograd;
      // A receive is packed too, since a shorter message leaves the rest as it was.
      data_ = packed(message_.tensor);
      request_ = message_.sends
                     ? group.send_async(buffer_of(data_), *message_.peer, message_.tag, options)
                     : group.receive_async(buffer_of(data_), message_.peer.value_or(kAnySource),
                                           message_.tag, options);
      group_ = std::move(group);
    } catch (...) {
      complete(current_failure());
    }
  }

  int sourceRank() const override { return source_; }

  void start_clock() override {
    Deadline unset = Deadline::max();
    if (timeout_) expiry_.compare_exchange_strong(unset, deadline_in(*timeout_));
  }

  bool settle(Deadline until) override {
    while (!has_outcome()) {
      if (!in_use_.exchange(true)) {
        if (ask_request(until)) break;
        in_use_ = false;
      } else if (Clock::now() < until) {
        wait_for_other_thread(std::min(until, deadline_in(kBetweenSignalChecks)));
      }
      if (Clock::now() >= until) break;
    }
    return has_outcome();
  }

 private:
  bool ask_request(Deadline until) {
    std::exception_ptr failure;
    try {
      const Deadline end = std::min(until, expiry_.load());
      if (!request_.wait_for(std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now()))) {
        if (Clock::now() < expiry_.load()) return false;
        time_out();
      }
      if (!message_.sends) {
        source_ = request_.wait().source;
        const at::AutoDispatchBelowADInplaceOrView below_autograd;
        deliver(data_, message_.tensor);
      }
    } catch (...) {
      failure = current_failure();
    }
    request_ = {};
    take_group();
    complete(failure);
    return true;
  }

  [[noreturn]] void time_out() {
    Communicator group = take_group();
    if (!group) throw Error(ErrorCode::aborted, "the wait was interrupted");
    const std::span<const int> names = group.world_ranks();
    std::string who = "no rank came to";
    int culprit = Error::kNoRank;
    if (const auto peer = message_.peer) {
      culprit = find_culprit(group, *peer, timeout_.value_or(kNoTimeout));
      // The peer may have given up on another rank meanwhile, and then its reason is the better
      // one.
      if (culprit == names[*peer]) throw_if_aborted(group);
      who = c10::str("rank ", names[*peer], " did not");
      if (culprit != names[*peer]) who = c10::str("rank ", culprit, " is late, so ", who);
    }
    const std::string why =
        c10::str(who, message_.sends ? " receive" : " send", " the message with tag ", message_.tag,
                 " that rank ", names[rank_], " waited for, within ",
                 timeout_.value_or(kNoTimeout).count(), " ms");
    group.abort(why);
    throw Error(ErrorCode::timeout, why, culprit);
  }

  void wait_for_other_thread(Deadline until) {
    std::unique_lock lock(mutex_);
    if (cv_.wait_until(lock, until, [&] { return has_outcome(); })) return;
    lock.unlock();
    if (!interrupted()) return;
    if (Communicator group = take_group()) group.abort("it was interrupted");
  }

  Communicator take_group() {
    const std::lock_guard lock(mutex_);
    return std::exchange(group_, {});
  }

  const Birthplace birthplace_;
  const Message message_;
  const Timeout timeout_;
  std::atomic<Deadline> expiry_{Deadline::max()};
  Tensor data_;
  // Under mutex_.
  Communicator group_;
  Request request_;
  // A request is for one thread at a time.
  std::atomic<bool> in_use_{false};
  std::atomic<int> source_;
};

}  // namespace

void check_message(Seat seat, const Message& message) {
  (message.sends ? check_readable : check_writable)("tensor", message.tensor);
  if (message.peer) check_peer(message.sends ? "destination" : "source", *message.peer, seat);
  if (!message.peer && message.tensor.is_cuda()) {
    refuse("a CUDA tensor cannot be received from any source; name the rank");
  }
  if (message.tag < 0 || message.tag == kMonitorTag) {
    refuse("the tag is ", message.tag, ", but must be 0 to ", kMonitorTag - 1);
  }
}

WorkPtr post(Communicator group, const Message& message, Ticket ticket, Timeout timeout) {
  auto work = c10::make_intrusive<MessageWork>(message, ticket, timeout);
  work->start(std::move(group));
  return work;
}

Job exchange_job(std::vector<Message> messages) {
  Job job{c10d::OpType::COALESCED, "ringfold:coalesced"};
  if (messages.size() == 1) {
    job = outline_of(messages.front());
  } else {
    for (const Message& message : messages) {
      (message.sends ? job.inputs : job.outputs).push_back(message.tensor);
    }
  }
  if (messages.empty()) return job;
  job.body = [messages = std::move(messages)](Communicator& group, const CallOptions& options) {
    Tensors staged;
    std::vector<Outgoing> sends;
    std::vector<Incoming> receives;
    for (const auto& [is_send, tensor, peer, tag] : messages) {
      const Buffer data =
          buffer_of(staged.emplace_back(is_send ? packed(tensor) : landing_for(tensor)));
      if (is_send) {
        sends.push_back({data, *peer, tag});
      } else {
        receives.push_back({data, *peer, tag});
      }
    }
    group.exchange(sends, receives, options);
    for (std::size_t i = 0; i < messages.size(); ++i) {
      if (!messages[i].sends) deliver(staged[i], messages[i].tensor);
    }
  };
  return job;
}

}  // namespace ringfold::pytorch
