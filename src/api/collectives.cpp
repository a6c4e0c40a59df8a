// Each collective is one row of arguments, checked and then run or started.

#include "api/arguments.hpp"
#include "api/device.hpp"
#include "api/pending_call.hpp"
#include "engine/device_runner.hpp"

namespace ringfold {
namespace {

using detail::Arguments;
using detail::Collective;
using detail::Group;

// Whatever keeps a call from starting, it keeps its place in the group's order.
[[noreturn, gnu::cold]] void refuse(Group& group) {
  group.count_refusal();
  throw detail::current_error();
}

[[gnu::noinline]] void check_memory(const Group& group, const detail::Call& call,
                                    const CallOptions& options) {
  detail::check_memory(group, options, "input", call.input);
  if (call.output != call.input) detail::check_memory(group, options, "output", call.output);
}

[[gnu::noinline]] CallReport enqueue(Group& group, const detail::Call& call, Stream stream) {
  return group.launch([&](detail::DeviceRunner& device) { return device.enqueue(call, stream); });
}

[[gnu::always_inline]] inline CallReport run_inline(const std::shared_ptr<Group>& handle,
                                                    const Arguments& given) {
  Group& group = group_of(handle);
  CallReport report;
  detail::CollectiveOperation operation(group, report);
  try {
    check_collective(operation.call, group, given);
    if (involves_device(group, given.options)) [[unlikely]] {
      check_memory(group, operation.call, given.options);
      if (given.options.stream) {
        report = enqueue(group, operation.call, *given.options.stream);
        return report;
      }
    }
  } catch (...) {
    refuse(group);
  }
  group.runtime()->driver.run(operation);
  if (operation.error != nullptr) throw Error(*operation.error);
  return report;
}

[[gnu::noinline]] CallReport run(const std::shared_ptr<Group>& handle, const Arguments& given) {
  return run_inline(handle, given);
}

// The caller's counts need not outlive the function that it called.
void keep(const std::size_t*& counts, std::vector<std::size_t>& copy, int ranks) {
  if (counts == nullptr) return;
  copy.assign(counts, counts + ranks);
  counts = copy.data();
}

[[gnu::noinline]] Request start(const std::shared_ptr<Group>& handle, const Arguments& given) {
  Group& group = group_of(handle);
  try {
    auto pending = std::make_unique<detail::PendingCall>(handle);
    detail::Call& call = pending->collective.emplace(group, pending->report).call;
    detail::check_can_be_async(given.options);
    check_collective(call, group, given);
    if (involves_device(group, given.options)) check_memory(group, call, given.options);
    keep(call.input_counts, pending->input_counts, group.roster().size());
    keep(call.output_counts, pending->output_counts, group.roster().size());
    return detail::PendingCall::submit(std::move(pending));
  } catch (...) {
    refuse(group);
  }
}

}  // namespace

CallReport Communicator::all_reduce(const ConstBuffer& input, const Buffer& output, Reduction op,
                                    const CallOptions& options) {
  return run_inline(group_, {Collective::all_reduce, input, output, options, op});
}
Request Communicator::all_reduce_async(const ConstBuffer& input, const Buffer& output, Reduction op,
                                       const CallOptions& options) {
  return start(group_, {Collective::all_reduce, input, output, options, op});
}

CallReport Communicator::reduce(const ConstBuffer& input, const Buffer& output, Reduction op,
                                int root, const CallOptions& options) {
  return run(group_, {Collective::reduce, input, output, options, op, root});
}
Request Communicator::reduce_async(const ConstBuffer& input, const Buffer& output, Reduction op,
                                   int root, const CallOptions& options) {
  return start(group_, {Collective::reduce, input, output, options, op, root});
}

CallReport Communicator::reduce_scatter(const ConstBuffer& input, const Buffer& output,
                                        Reduction op, const CallOptions& options) {
  return run(group_, {Collective::reduce_scatter, input, output, options, op});
}
Request Communicator::reduce_scatter_async(const ConstBuffer& input, const Buffer& output,
                                           Reduction op, const CallOptions& options) {
  return start(group_, {Collective::reduce_scatter, input, output, options, op});
}

CallReport Communicator::reduce_scatter_v(const ConstBuffer& input, const Buffer& output,
                                          Counts counts, Reduction op, const CallOptions& options) {
  return run(group_, {Collective::reduce_scatter, input, output, options, op, 0, &counts});
}
Request Communicator::reduce_scatter_v_async(const ConstBuffer& input, const Buffer& output,
                                             Counts counts, Reduction op,
                                             const CallOptions& options) {
  return start(group_, {Collective::reduce_scatter, input, output, options, op, 0, &counts});
}

CallReport Communicator::broadcast(const ConstBuffer& input, const Buffer& output, int root,
                                   const CallOptions& options) {
  return run(group_, {Collective::broadcast, input, output, options, {}, root});
}
Request Communicator::broadcast_async(const ConstBuffer& input, const Buffer& output, int root,
                                      const CallOptions& options) {
  return start(group_, {Collective::broadcast, input, output, options, {}, root});
}

CallReport Communicator::all_gather(const ConstBuffer& input, const Buffer& output,
                                    const CallOptions& options) {
  return run(group_, {Collective::all_gather, input, output, options});
}
Request Communicator::all_gather_async(const ConstBuffer& input, const Buffer& output,
                                       const CallOptions& options) {
  return start(group_, {Collective::all_gather, input, output, options});
}

CallReport Communicator::all_gather_v(const ConstBuffer& input, const Buffer& output, Counts counts,
                                      const CallOptions& options) {
  return run(group_, {Collective::all_gather, input, output, options, {}, 0, nullptr, &counts});
}
Request Communicator::all_gather_v_async(const ConstBuffer& input, const Buffer& output,
                                         Counts counts, const CallOptions& options) {
  return start(group_, {Collective::all_gather, input, output, options, {}, 0, nullptr, &counts});
}

CallReport Communicator::gather(const ConstBuffer& input, const Buffer& output, int root,
                                const CallOptions& options) {
  return run(group_, {Collective::gather, input, output, options, {}, root});
}
Request Communicator::gather_async(const ConstBuffer& input, const Buffer& output, int root,
                                   const CallOptions& options) {
  return start(group_, {Collective::gather, input, output, options, {}, root});
}

CallReport Communicator::gather_v(const ConstBuffer& input, const Buffer& output, Counts counts,
                                  int root, const CallOptions& options) {
  return run(group_, {Collective::gather, input, output, options, {}, root, nullptr, &counts});
}
Request Communicator::gather_v_async(const ConstBuffer& input, const Buffer& output, Counts counts,
                                     int root, const CallOptions& options) {
  return start(group_, {Collective::gather, input, output, options, {}, root, nullptr, &counts});
}

CallReport Communicator::scatter(const ConstBuffer& input, const Buffer& output, int root,
                                 const CallOptions& options) {
  return run(group_, {Collective::scatter, input, output, options, {}, root});
}
Request Communicator::scatter_async(const ConstBuffer& input, const Buffer& output, int root,
                                    const CallOptions& options) {
  return start(group_, {Collective::scatter, input, output, options, {}, root});
}

CallReport Communicator::scatter_v(const ConstBuffer& input, const Buffer& output, Counts counts,
                                   int root, const CallOptions& options) {
  return run(group_, {Collective::scatter, input, output, options, {}, root, &counts});
}
Request Communicator::scatter_v_async(const ConstBuffer& input, const Buffer& output, Counts counts,
                                      int root, const CallOptions& options) {
  return start(group_, {Collective::scatter, input, output, options, {}, root, &counts});
}

CallReport Communicator::all_to_all(const ConstBuffer& input, const Buffer& output,
                                    const CallOptions& options) {
  return run(group_, {Collective::all_to_all, input, output, options});
}
Request Communicator::all_to_all_async(const ConstBuffer& input, const Buffer& output,
                                       const CallOptions& options) {
  return start(group_, {Collective::all_to_all, input, output, options});
}

CallReport Communicator::all_to_all_v(const ConstBuffer& input, const Buffer& output,
                                      Counts input_counts, Counts output_counts,
                                      const CallOptions& options) {
  return run(
      group_,
      {Collective::all_to_all, input, output, options, {}, 0, &input_counts, &output_counts});
}
Request Communicator::all_to_all_v_async(const ConstBuffer& input, const Buffer& output,
                                         Counts input_counts, Counts output_counts,
                                         const CallOptions& options) {
  return start(
      group_,
      {Collective::all_to_all, input, output, options, {}, 0, &input_counts, &output_counts});
}

CallReport Communicator::barrier(const CallOptions& options) {
  return run(group_, {Collective::barrier, {}, {}, options});
}
Request Communicator::barrier_async(const CallOptions& options) {
  return start(group_, {Collective::barrier, {}, {}, options});
}

}  // namespace ringfold
