#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "base/clock.hpp"
#include "engine/executor/call.hpp"
#include "ringfold/error.hpp"
#include "ringfold/request.hpp"

namespace ringfold::detail {

class Group;

// Work on its way through the driver. It stays where it is until `done`.
struct Operation {
  enum class Kind : std::uint8_t { collective, transfer, shrinking, chore };

  Operation(Kind what, Group* on, CallReport* result) : group(on), report(result), kind(what) {}

  Group* group;
  CallReport* report;
  // It lives as long as the group or the operation.
  const Error* error = nullptr;
  // Publishes the report and the error.
  std::atomic<bool> done{false};
  Kind kind;

  // It went through the driver's queue, so another thread may be waiting for it.
  bool queued = false;
  Operation* next;
  std::atomic<Deadline> blocks_until{};

  // A thread has stopped to wait for it.
  bool blocks() const { return Clock::now() < blocks_until.load(std::memory_order_relaxed); }
};

struct CollectiveOperation : Operation {
  CollectiveOperation(Group& on, CallReport& result) : Operation(Kind::collective, &on, &result) {}

  Call call;
};

// No call, but something that needs the engine to itself.
struct Chore : Operation {
  explicit Chore(const std::function<void()>& to_run)
      : Operation(Kind::chore, nullptr, nullptr), run(to_run) {}

  const std::function<void()>& run;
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

  bool blocks_a_thread() const {
    for (const Operation* one = first_; one != nullptr; one = one->next) {
      if (one->blocks()) return true;
    }
    return false;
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
