#include "ringfold/request.hpp"

#include <exception>

#include "api/arguments.hpp"
#include "api/pending_call.hpp"

namespace ringfold {
namespace detail {

Request PendingCall::submit(std::unique_ptr<PendingCall> call) {
  call->group->runtime()->driver.submit(call->operation());
  call->submitted = true;
  return Request(std::move(call));
}

PendingCall::~PendingCall() {
  if (!submitted || group->inherited() || operation().done.load(std::memory_order_acquire)) return;
  if (transfer) group->abandon(transfer);
  if (transfer || collective) group->runtime()->driver.await(operation());
}

}  // namespace detail

Request::Request() noexcept = default;
Request::Request(std::unique_ptr<detail::PendingCall> call) noexcept : call_(std::move(call)) {}
Request::Request(Request&& other) noexcept = default;
Request& Request::operator=(Request&& other) noexcept = default;
Request::~Request() = default;

bool Request::test() {
  const auto done = [&] { return call_->operation().done.load(std::memory_order_acquire); };
  if (call_ && !done()) {
    group_of(call_->group).runtime()->driver.lend_a_hand();
    if (!done()) return false;
  }
  wait();
  return true;
}

CallReport Request::wait() {
  if (!call_) return {};
  detail::Operation& operation = call_->operation();
  group_of(call_->group).runtime()->driver.wait(operation, detail::Deadline::max());
  if (operation.error != nullptr) throw Error(*operation.error);
  return *operation.report;
}

bool Request::wait_for(std::chrono::milliseconds patience) {
  if (call_ && patience.count() > 0) {
    group_of(call_->group)
        .runtime()
        ->driver.wait(call_->operation(), detail::deadline_after(patience));
  }
  return test();
}

void wait_all(std::span<Request> requests) {
  std::exception_ptr first_error;
  for (Request& request : requests) {
    try {
      request.wait();
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace ringfold
