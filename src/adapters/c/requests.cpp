// Sends, receives, and calls in flight.

#include <exception>
#include <vector>

#include "adapters/c/invocation.hpp"

using namespace ringfold;
using namespace ringfold::detail;

namespace {

void check_report(const ringfold_report& report) {
  check_struct_size(report.struct_size, offsetof(ringfold_report, count) + sizeof(std::size_t),
                    "ringfold_report");
}

void write_report(const CallReport& from, ringfold_report& to) {
  const ringfold_report known{to.struct_size,
                              or_empty(from.algorithm.data()),
                              or_empty(from.transport.data()),
                              from.sent_bytes,
                              from.bound_bytes,
                              from.source,
                              from.tag,
                              from.count};
  std::memcpy(&to, &known, std::min(to.struct_size, sizeof known));
}

template <typename Side>
std::vector<Side> sides(const ringfold_message* given, std::size_t count, std::string_view name) {
  std::vector<Side> all;
  for (std::size_t i = 0; i < count; ++i) {
    const ringfold_message& message = (&non_null(given, name))[i];
    all.push_back({buffer(message.data, message.count, message.type), message.peer, message.tag});
  }
  return all;
}

}  // namespace

ringfold_status ringfold_send(ringfold_comm comm, const void* data, size_t count,
                              ringfold_type type, int destination, int tag,
                              const ringfold_call_options* options, ringfold_request* request) {
  return guarded([&] {
    Invocation call(comm, request);
    call.read(options);
    RINGFOLD_FORWARD(call, send, buffer(data, count, type), destination, tag);
  });
}

ringfold_status ringfold_receive(ringfold_comm comm, void* data, size_t count, ringfold_type type,
                                 int source, int tag, ringfold_report* report,
                                 const ringfold_call_options* options, ringfold_request* request) {
  return guarded([&] {
    Invocation call(comm, request);
    call.read(options);
    if (report != nullptr && request != nullptr) {
      fail(ErrorCode::invalid_argument,
           "the argument `report` must be null with a request; use ringfold_request_report()");
    }
    if (report != nullptr) check_report(*report);
    const CallReport result =
        RINGFOLD_FORWARD(call, receive, buffer(data, count, type), source, tag);
    if (report != nullptr) write_report(result, *report);
  });
}

ringfold_status ringfold_exchange(ringfold_comm comm, const ringfold_message* sends,
                                  size_t send_count, const ringfold_message* receives,
                                  size_t receive_count, const ringfold_call_options* options) {
  return guarded([&] {
    Invocation call(comm, nullptr);
    call.read(options);
    call.group().exchange(sides<Outgoing>(sends, send_count, "sends"),
                          sides<Incoming>(receives, receive_count, "receives"), call.options());
  });
}

ringfold_status ringfold_request_test(ringfold_request request, int* finished) {
  return guarded([&] {
    Request& pending = handles().requests[request];
    // A call that failed has finished too.
    non_null(finished, "finished") = 1;
    if (!pending.test()) *finished = 0;
  });
}

ringfold_status ringfold_request_wait(ringfold_request request) {
  return guarded([&] { handles().requests[request].wait(); });
}

ringfold_status ringfold_request_wait_for(ringfold_request request, int64_t milliseconds,
                                          int* finished) {
  return guarded([&] {
    Request& pending = handles().requests[request];
    non_null(finished, "finished") = 1;
    if (!pending.wait_for(std::chrono::milliseconds(milliseconds))) *finished = 0;
  });
}

ringfold_status ringfold_request_report(ringfold_request request, ringfold_report* report) {
  return guarded([&] {
    check_report(non_null(report, "report"));
    write_report(handles().requests[request].wait(), *report);
  });
}

ringfold_status ringfold_request_wait_all(const ringfold_request* requests, size_t count) {
  return guarded([&] {
    if (count == 0) return;
    std::exception_ptr first_error;
    for (ringfold_request request : std::span(&non_null(requests, "requests"), count)) {
      try {
        if (request != nullptr) handles().requests[request].wait();
      } catch (const Error&) {
        if (!first_error) first_error = std::current_exception();
      }
    }
    if (first_error) std::rethrow_exception(first_error);
  });
}

ringfold_status ringfold_request_destroy(ringfold_request request) {
  return guarded([&] { handles().requests.remove(request); });
}
