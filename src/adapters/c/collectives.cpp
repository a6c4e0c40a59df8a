#include "adapters/c/invocation.hpp"

using namespace ringfold;
using namespace ringfold::detail;

namespace {

// A call that is refused here keeps its place in the order, as one that C++ refuses does.
template <typename Body>
ringfold_status collective(ringfold_comm comm, const ringfold_call_options* options,
                           ringfold_request* request, Body body) {
  return guarded([&] {
    Invocation call(comm, request);
    try {
      call.read(options);
      body(call);
    } catch (...) {
      if (!call.forwarded()) call.group().skip();
      throw;
    }
  });
}

ringfold_status split(ringfold_comm comm, int color, int key, ringfold_comm* result,
                      std::string_view name) {
  return collective(comm, nullptr, nullptr, [&](Invocation& call) {
    non_null(result, name) = nullptr;
    Communicator made = call.forward().split(color, key);
    if (made) *result = handles().comms.add(std::move(made));
  });
}

}  // namespace

ringfold_status ringfold_comm_split(ringfold_comm comm, int color, int key, ringfold_comm* part) {
  return split(comm, color, key, part, "part");
}

ringfold_status ringfold_comm_duplicate(ringfold_comm comm, ringfold_comm* copy) {
  return split(comm, 0, 0, copy, "copy");
}

ringfold_status ringfold_all_reduce(ringfold_comm comm, const void* input, void* output,
                                    size_t count, ringfold_type type, ringfold_op op,
                                    const ringfold_call_options* options,
                                    ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    RINGFOLD_FORWARD(call, all_reduce, buffer(input, count, type), buffer(output, count, type),
                     call.reduction(op));
  });
}

ringfold_status ringfold_reduce(ringfold_comm comm, const void* input, void* output, size_t count,
                                ringfold_type type, ringfold_op op, int root,
                                const ringfold_call_options* options, ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    RINGFOLD_FORWARD(call, reduce, buffer(input, count, type), buffer(output, count, type),
                     call.reduction(op), root);
  });
}

ringfold_status ringfold_broadcast(ringfold_comm comm, const void* input, void* output,
                                   size_t count, ringfold_type type, int root,
                                   const ringfold_call_options* options,
                                   ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    RINGFOLD_FORWARD(call, broadcast, buffer(input, count, type), buffer(output, count, type),
                     root);
  });
}

ringfold_status ringfold_reduce_scatter(ringfold_comm comm, const void* input, void* output,
                                        size_t count, ringfold_type type, ringfold_op op,
                                        const ringfold_call_options* options,
                                        ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    RINGFOLD_FORWARD(call, reduce_scatter, buffer(input, call.times_ranks(count), type),
                     buffer(output, count, type), call.reduction(op));
  });
}

ringfold_status ringfold_all_gather(ringfold_comm comm, const void* input, void* output,
                                    size_t count, ringfold_type type,
                                    const ringfold_call_options* options,
                                    ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    RINGFOLD_FORWARD(call, all_gather, buffer(input, count, type),
                     buffer(output, call.times_ranks(count), type));
  });
}

ringfold_status ringfold_gather(ringfold_comm comm, const void* input, void* output, size_t count,
                                ringfold_type type, int root, const ringfold_call_options* options,
                                ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    RINGFOLD_FORWARD(call, gather, buffer(input, count, type),
                     buffer(output, call.times_ranks(count), type), root);
  });
}

ringfold_status ringfold_scatter(ringfold_comm comm, const void* input, void* output, size_t count,
                                 ringfold_type type, int root, const ringfold_call_options* options,
                                 ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    RINGFOLD_FORWARD(call, scatter, buffer(input, call.times_ranks(count), type),
                     buffer(output, count, type), root);
  });
}

ringfold_status ringfold_all_to_all(ringfold_comm comm, const void* input, void* output,
                                    size_t count, ringfold_type type,
                                    const ringfold_call_options* options,
                                    ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    const size_t total = call.times_ranks(count);
    RINGFOLD_FORWARD(call, all_to_all, buffer(input, total, type), buffer(output, total, type));
  });
}

ringfold_status ringfold_reduce_scatter_v(ringfold_comm comm, const void* input, void* output,
                                          const size_t* counts, ringfold_type type, ringfold_op op,
                                          const ringfold_call_options* options,
                                          ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    const Shares all = call.shares(counts, "counts");
    RINGFOLD_FORWARD(call, reduce_scatter_v, buffer(input, all.total, type),
                     buffer(output, all.own, type), all.counts, call.reduction(op));
  });
}

ringfold_status ringfold_all_gather_v(ringfold_comm comm, const void* input, void* output,
                                      const size_t* counts, ringfold_type type,
                                      const ringfold_call_options* options,
                                      ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    const Shares all = call.shares(counts, "counts");
    RINGFOLD_FORWARD(call, all_gather_v, buffer(input, all.own, type),
                     buffer(output, all.total, type), all.counts);
  });
}

ringfold_status ringfold_gather_v(ringfold_comm comm, const void* input, void* output, size_t count,
                                  const size_t* counts, ringfold_type type, int root,
                                  const ringfold_call_options* options, ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    const Shares all = call.shares_at(root, counts);
    RINGFOLD_FORWARD(call, gather_v, buffer(input, count, type), buffer(output, all.total, type),
                     all.counts, root);
  });
}

ringfold_status ringfold_scatter_v(ringfold_comm comm, const void* input, void* output,
                                   size_t count, const size_t* counts, ringfold_type type, int root,
                                   const ringfold_call_options* options,
                                   ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    const Shares all = call.shares_at(root, counts);
    RINGFOLD_FORWARD(call, scatter_v, buffer(input, all.total, type), buffer(output, count, type),
                     all.counts, root);
  });
}

ringfold_status ringfold_all_to_all_v(ringfold_comm comm, const void* input, void* output,
                                      const size_t* input_counts, const size_t* output_counts,
                                      ringfold_type type, const ringfold_call_options* options,
                                      ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    const Shares from = call.shares(input_counts, "input_counts");
    const Shares to = call.shares(output_counts, "output_counts");
    RINGFOLD_FORWARD(call, all_to_all_v, buffer(input, from.total, type),
                     buffer(output, to.total, type), from.counts, to.counts);
  });
}

ringfold_status ringfold_barrier(ringfold_comm comm, const ringfold_call_options* options,
                                 ringfold_request* request) {
  return collective(comm, options, request, [&](Invocation& call) {
    if (request == nullptr) {
      call.forward().barrier(call.options());
    } else {
      call.keep(call.forward().barrier_async(call.options()));
    }
  });
}
