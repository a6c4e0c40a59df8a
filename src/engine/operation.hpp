#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "engine/signature.hpp"
#include "ringfold/communicator.hpp"
#include "ringfold/error.hpp"
#include "ringfold/types.hpp"

namespace ringfold::detail {

class Group;

// A call whose arguments have been checked.
struct Call {
  const std::byte* input;
  std::byte* output;
  // With no number yet, and with the algorithm that is forced, if any: see Selector.
  Signature wanted;
  std::chrono::milliseconds timeout;
  // The group's count of refused calls when this one was made.
  std::uint64_t refusals;
};

// A call on its way through the driver. It stays where it is until `done`.
struct Operation {
  Operation(Group& on, CallReport& result) : group(&on), report(&result) {}
  // No call, but a chore that needs the engine to itself.
  explicit Operation(const std::function<void()>& to_run) : chore(&to_run) {}

  Group* group = nullptr;
  Call call;
  const std::function<void()>* chore = nullptr;

  CallReport* report = nullptr;
  // It lives as long as the group.
  const Error* error = nullptr;
  // Publishes the two fields above.
  std::atomic<bool> done{false};

  // It went through the driver's queue, so another thread may be waiting for it.
  bool queued = false;
  Operation* next = nullptr;
};

// First in, first out, with no allocation.
class OperationQueue {
 public:
  bool empty() const { return first_ == nullptr; }
  Operation& front() const { return *first_; }

  void push(Operation& operation) {
    operation.next = nullptr;
    (empty() ? first_ : last_->next) = &operation;
    last_ = &operation;
  }

  Operation& pop() {
    Operation& operation = *first_;
    first_ = operation.next;
    return operation;
  }

 private:
  Operation* first_ = nullptr;
  Operation* last_ = nullptr;
};

}  // namespace ringfold::detail
