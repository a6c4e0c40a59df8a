// UCP's context, worker and requests, each with an owner. One thread at a time may use them.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "transports/ucx/library.hpp"

namespace ringfold::detail::ucx {

// An operation, from what its _nbx call returned. Destroying it does not stop the operation.
class Request {
 public:
  Request() = default;
  explicit Request(ucs_status_ptr_t started);
  Request(Request&& other) noexcept { *this = std::move(other); }
  Request& operator=(Request&& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(status_, other.status_);
    return *this;
  }
  ~Request();

  bool pending();
  // Once it is not pending.
  ucs_status_t status() const { return status_; }

 private:
  friend class Worker;

  void* handle_ = nullptr;
  ucs_status_t status_ = UCS_OK;
};

// Host memory, with its registration if it has one.
struct Memory {
  std::byte* data = nullptr;
  std::size_t bytes = 0;
  ucp_mem_h registration = nullptr;
};

// Chooses UCX's transports and devices, wherever the user's UCX_* variables have not.
class Context {
 public:
  explicit Context(const std::string& host_address);

  ucp_context_h get() const { return handle_.get(); }
  // Messages of at least this size are certain to go by rendezvous.
  std::size_t rendezvous_bytes() const { return rendezvous_bytes_; }
  bool may_use_tcp() const { return may_use_tcp_; }

 private:
  std::unique_ptr<ucp_context, decltype(Library::cleanup)> handle_;
  std::size_t rendezvous_bytes_ = 0;
  bool may_use_tcp_ = false;
};

class Worker {
 public:
  struct Probed {
    ucp_tag_message_h message = nullptr;
    ucp_tag_recv_info_t info{};
  };

  explicit Worker(const Context& context);

  std::string address() const;
  int descriptor() const { return descriptor_; }
  bool progress() { return ucp().worker_progress(handle_.get()) != 0; }
  // False if events have come that progress() has yet to see.
  bool arm();

  // In peer-failure mode. The handler runs inside progress().
  ucp_ep_h connect(std::string_view address, ucp_err_handler_t on_failure);
  // Abandons all that is under way on the endpoint.
  Request cut(ucp_ep_h endpoint);

  Request send(ucp_ep_h endpoint, ucp_tag_t tag, const Memory& from);
  // Ends when the peer holds all messages whose sends had ended before this call.
  Request flush(ucp_ep_h endpoint);

  // Takes the oldest matching message, if there is one. It must then be received or discarded.
  Probed probe(ucp_tag_t tag, ucp_tag_t mask);
  Request receive(const Probed& probed, const Memory& into);
  void discard(const Probed& probed) { receive(probed, {}); }
  Request receive(ucp_tag_t tag, const Memory& into);
  // Has no effect once the receive has met its message.
  void cancel(Request& receipt);

  // Whether an operation has been started since the last call.
  bool take_started() { return std::exchange(started_, false); }

 private:
  Request start(ucs_status_ptr_t started);

  std::unique_ptr<ucp_worker, decltype(Library::worker_destroy)> handle_;
  int descriptor_ = -1;
  bool started_ = false;
};

}  // namespace ringfold::detail::ucx
