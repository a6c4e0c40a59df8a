#include <cstddef>

#include "adapters/c/boundary.hpp"

namespace ringfold::detail {
namespace {

static_assert(static_cast<int>(DataType::float64) == RINGFOLD_FLOAT64);
static_assert(static_cast<int>(Op::truncated_average) == RINGFOLD_TRUNCATED_AVERAGE);

// A value that does not fit must stay invalid, for the C++ API to refuse.
template <typename Enum>
Enum narrowed(std::int32_t value) {
  return static_cast<Enum>(std::min<std::uint32_t>(value, 0xff));
}

// A call that is refused here must keep its place in the order, as one that C++ refuses does.
void count_refusal(Communicator& group) {
  try {
    group.all_reduce({nullptr, 1, DataType::uint8});
  } catch (const Error&) {
  }
}

CallOptions call_options_from(const ringfold_call_options* given, Communicator& group) try {
  constexpr std::size_t kFirstSize =
      offsetof(ringfold_call_options, timeout_ms) + sizeof(std::int64_t);
  const ringfold_call_options known = read_struct(given, kFirstSize, "ringfold_call_options");
  return {.algorithm = or_empty(known.algorithm), .timeout = timeout_from(known.timeout_ms)};
} catch (...) {
  count_refusal(group);
  throw;
}

}  // namespace
}  // namespace ringfold::detail

using namespace ringfold;
using namespace ringfold::detail;

ringfold_status ringfold_comm_rank(ringfold_comm comm, int* rank) {
  return guarded([&] { non_null(rank, "rank") = handles().comms[comm].rank(); });
}

ringfold_status ringfold_comm_size(ringfold_comm comm, int* size) {
  return guarded([&] { non_null(size, "size") = handles().comms[comm].size(); });
}

ringfold_status ringfold_comm_statistics(ringfold_comm comm, ringfold_statistics* statistics) {
  return guarded([&] {
    const std::size_t size = non_null(statistics, "statistics").struct_size;
    check_struct_size(size, offsetof(ringfold_statistics, bound_bytes) + sizeof(std::uint64_t),
                      "ringfold_statistics");
    const Statistics totals = handles().comms[comm].statistics();
    const ringfold_statistics known{size, totals.calls, totals.sent_bytes, totals.bound_bytes};
    std::memcpy(statistics, &known, std::min(size, sizeof known));
  });
}

ringfold_status ringfold_comm_abort(ringfold_comm comm, const char* reason) {
  return guarded([&] { handles().comms[comm].abort(or_empty(reason)); });
}

ringfold_status ringfold_comm_destroy(ringfold_comm comm) {
  return guarded([&] { handles().comms.remove(comm); });
}

ringfold_status ringfold_all_reduce(ringfold_comm comm, const void* input, void* output,
                                    size_t count, ringfold_type type, ringfold_op op,
                                    const ringfold_call_options* options,
                                    ringfold_request* request) {
  return guarded([&] {
    if (request != nullptr) *request = nullptr;
    Communicator& group = handles().comms[comm];
    const ConstBuffer from(input, count, narrowed<DataType>(type));
    const Buffer to(output, count, from.type);
    const CallOptions how = call_options_from(options, group);
    if (request == nullptr) {
      group.all_reduce(from, to, narrowed<Op>(op), how);
    } else {
      *request = handles().requests.add(group.all_reduce_async(from, to, narrowed<Op>(op), how));
    }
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

ringfold_status ringfold_request_destroy(ringfold_request request) {
  return guarded([&] { handles().requests.remove(request); });
}
