#include "api/arguments.hpp"
#include "api/pending_call.hpp"

namespace ringfold {
namespace {

using detail::Group;
using detail::Transfer;

struct Message {
  bool sends;
  const ConstBuffer& data;
  int peer;
  int tag;
  const CallOptions& options;
};

void check(Transfer& transfer, const Group& group, const Message& given) {
  using detail::kInvalid;
  const ConstBuffer& data = given.data;
  const std::size_t bytes = detail::check_buffer("data", data);
  if (given.sends || given.peer != kAnySource) {
    detail::check_rank(given.sends ? "destination" : "source", given.peer, group.roster().size());
  }
  if (given.tag < 0 && (given.sends || given.tag != kAnyTag)) {
    detail::fail(kInvalid, "the tag is {}, but must be 0 or more", given.tag);
  }
  const std::string_view algorithm = given.options.algorithm;
  if (!algorithm.empty() && !detail::same_name(algorithm, "auto") &&
      !detail::same_name(algorithm, "direct")) {
    detail::fail(kInvalid, "there is no algorithm \"{}\" for send and receive: use auto or direct",
                 algorithm);
  }
  transfer.sends = given.sends;
  transfer.peer = given.peer;
  transfer.label = {given.tag, data.type, data.element_bytes, data.count};
  transfer.data =
      bytes != 0 ? static_cast<std::byte*>(const_cast<void*>(data.data)) : &detail::no_buffer;
  transfer.timeout = check_timeout(group, given.options);
}

CallReport run(const std::shared_ptr<Group>& handle, const Message& given) {
  Group& group = group_of(handle);
  Transfer transfer(group);
  check(transfer, group, given);
  group.runtime()->driver.run(transfer);
  if (transfer.error != nullptr) throw Error(*transfer.error);
  return transfer.result;
}

Request start(const std::shared_ptr<Group>& handle, const Message& given) {
  Group& group = group_of(handle);
  try {
    auto pending = std::make_unique<detail::PendingCall>(handle);
    pending->transfer = std::make_unique<Transfer>(group);
    check(*pending->transfer, group, given);
    return detail::PendingCall::submit(std::move(pending));
  } catch (...) {
    throw detail::current_error();
  }
}

}  // namespace

CallReport Communicator::send(const ConstBuffer& data, int destination, int tag,
                              const CallOptions& options) {
  return run(group_, {true, data, destination, tag, options});
}
Request Communicator::send_async(const ConstBuffer& data, int destination, int tag,
                                 const CallOptions& options) {
  return start(group_, {true, data, destination, tag, options});
}

CallReport Communicator::receive(const Buffer& data, int source, int tag,
                                 const CallOptions& options) {
  return run(group_, {false, data, source, tag, options});
}
Request Communicator::receive_async(const Buffer& data, int source, int tag,
                                    const CallOptions& options) {
  return start(group_, {false, data, source, tag, options});
}

}  // namespace ringfold
