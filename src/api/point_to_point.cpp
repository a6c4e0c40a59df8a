#include <algorithm>

#include "api/arguments.hpp"
#include "api/device.hpp"
#include "api/pending_call.hpp"
#include "engine/device_runner.hpp"

namespace ringfold {
namespace {

using detail::Group;
using detail::kInvalid;
using detail::Transfer;
using detail::TransferArguments;

struct Message {
  bool sends;
  ConstBuffer data;
  int peer;
  int tag;
};

TransferArguments checked(const Group& group, const Message& given, const CallOptions& options) {
  const ConstBuffer& data = given.data;
  const std::size_t bytes = detail::check_buffer("data", data);
  if (given.sends || given.peer != kAnySource) {
    detail::check_rank(given.sends ? "destination" : "source", given.peer, group.roster().size());
  }
  if (given.tag < 0 && (given.sends || given.tag != kAnyTag)) {
    detail::fail(kInvalid, "the tag is {}, but must be 0 or more", given.tag);
  }
  const std::string_view algorithm = options.algorithm;
  if (!algorithm.empty() && !detail::same_name(algorithm, "auto") &&
      !detail::same_name(algorithm, "direct")) {
    detail::fail(kInvalid, "there is no algorithm \"{}\" for send and receive: use auto or direct",
                 algorithm);
  }
  std::byte* const start =
      bytes != 0 ? static_cast<std::byte*>(const_cast<void*>(data.data)) : &detail::no_buffer;
  if (involves_device(group, options)) check_memory(group, options, "data", start);
  return {.sends = given.sends,
          .peer = given.peer,
          .label = {given.tag, data.type, data.element_bytes, data.count},
          .data = start,
          .timeout = check_timeout(group, options)};
}

CallReport enqueue(Group& group, std::span<const TransferArguments> transfers, Stream stream) {
  return group.launch(
      [&](detail::DeviceRunner& device) { return device.enqueue(transfers, stream); });
}

CallReport run(const std::shared_ptr<Group>& handle, const Message& given,
               const CallOptions& options) {
  Group& group = group_of(handle);
  const TransferArguments arguments = checked(group, given, options);
  if (options.stream) {
    CallReport report = enqueue(group, {&arguments, 1}, *options.stream);
    if (given.sends) return report;
    report.source = given.peer;
    report.tag = given.tag;
    report.count = given.data.count;
    return report;
  }
  Transfer transfer(group, arguments);
  group.runtime()->driver.run(transfer);
  if (transfer.error != nullptr) throw Error(*transfer.error);
  return transfer.result;
}

Request submit(const std::shared_ptr<Group>& group, const TransferArguments& arguments) {
  auto pending = std::make_unique<detail::PendingCall>(group);
  pending->transfer = std::make_unique<Transfer>(*group, arguments);
  return detail::PendingCall::submit(std::move(pending));
}

Request start(const std::shared_ptr<Group>& handle, const Message& given,
              const CallOptions& options) {
  const Group& group = group_of(handle);
  try {
    detail::check_can_be_async(options);
    return submit(handle, checked(group, given, options));
  } catch (...) {
    throw detail::current_error();
  }
}

void check_apart(std::span<const TransferArguments> transfers) {
  struct Extent {
    std::uintptr_t start;
    std::uintptr_t end;
    bool written;
  };
  std::vector<Extent> extents;
  for (const TransferArguments& transfer : transfers) {
    const auto start = reinterpret_cast<std::uintptr_t>(transfer.data);
    const std::size_t bytes = transfer.label.bytes();
    if (bytes != 0) extents.push_back({start, start + bytes, !transfer.sends});
  }
  std::sort(extents.begin(), extents.end(),
            [](const Extent& a, const Extent& b) { return a.start < b.start; });
  std::uintptr_t used_to = 0;
  std::uintptr_t written_to = 0;
  for (const Extent& extent : extents) {
    if (extent.start < (extent.written ? used_to : written_to)) {
      detail::fail(kInvalid, "a receive's buffer overlaps another buffer of the exchange");
    }
    used_to = std::max(used_to, extent.end);
    if (extent.written) written_to = extent.end;
  }
}

CallReport run_together(const std::shared_ptr<Group>& group,
                        std::span<const TransferArguments> transfers) {
  std::vector<Request> requests;
  requests.reserve(transfers.size());
  for (const TransferArguments& transfer : transfers) requests.push_back(submit(group, transfer));
  wait_all(requests);
  CallReport total{.algorithm = "direct", .transport = group->roster().transports};
  for (Request& request : requests) {
    const CallReport report = request.wait();
    total.sent_bytes += report.sent_bytes;
    total.bound_bytes += report.bound_bytes;
  }
  return total;
}

}  // namespace

CallReport Communicator::send(const ConstBuffer& data, int destination, int tag,
                              const CallOptions& options) {
  return run(group_, {true, data, destination, tag}, options);
}
Request Communicator::send_async(const ConstBuffer& data, int destination, int tag,
                                 const CallOptions& options) {
  return start(group_, {true, data, destination, tag}, options);
}

CallReport Communicator::receive(const Buffer& data, int source, int tag,
                                 const CallOptions& options) {
  return run(group_, {false, data, source, tag}, options);
}
Request Communicator::receive_async(const Buffer& data, int source, int tag,
                                    const CallOptions& options) {
  return start(group_, {false, data, source, tag}, options);
}

CallReport Communicator::exchange(std::span<const Outgoing> sends,
                                  std::span<const Incoming> receives, const CallOptions& options) {
  Group& group = group_of(group_);
  try {
    if (options.stream) check_memory(group, options, "data", &detail::no_buffer);
    std::vector<TransferArguments> transfers;
    transfers.reserve(sends.size() + receives.size());
    for (const Incoming& one : receives) {
      transfers.push_back(checked(group, {false, one.data, one.source, one.tag}, options));
    }
    for (const Outgoing& one : sends) {
      transfers.push_back(checked(group, {true, one.data, one.destination, one.tag}, options));
    }
    // Benchmarks written for NCCL time an exchange in place, and ignore what arrives.
    if (options.stream) return enqueue(group, transfers, *options.stream);
    check_apart(transfers);
    return run_together(group_, transfers);
  } catch (...) {
    throw detail::current_error();
  }
}

}  // namespace ringfold
