// Collectives and transfers. What NCCL would refuse at once is refused here, before ringfold gives
// the call a place in the communicator's order.

#include "arithmetic.hpp"
#include "group.hpp"

namespace ringfold::detail::nccl {
namespace {

// How much of a buffer a rank uses.
enum class Extent { count, count_on_root, all_shares, all_shares_on_root };

// A collective as NCCL's functions give it.
struct Arguments {
  const void* sendbuff;
  Extent sent;
  void* recvbuff;
  Extent received;
  std::size_t count;
  ncclDataType_t type;
  std::optional<ncclRedOp_t> op;
  int root = 0;
};

// And as ringfold takes it.
struct Call {
  ConstBuffer input;
  Buffer output;
  Reduction reduction;
  int root;
};

using Enqueue = void (*)(Communicator&, const Call&, const CallOptions&);

template <typename Void>
BasicBuffer<Void> buffer_of(std::string_view name, Void* data, std::size_t count, int shares,
                            ncclDataType_t type) {
  const DataType ours = type_of(type);
  std::ptrdiff_t bytes = 0;
  if (__builtin_mul_overflow(count, size_of(ours) * shares, &bytes))
    fail(ncclInvalidArgument, "the count of {} elements is more than any memory holds", count);
  if (data == nullptr && bytes != 0) fail(ncclInvalidArgument, "the argument `{}` is null", name);
  return {data, count * shares, ours};
}

int shares_in(Extent extent, bool is_root, int ranks) {
  const bool root_only = extent == Extent::count_on_root || extent == Extent::all_shares_on_root;
  if (root_only && !is_root) return 0;
  return extent == Extent::count || extent == Extent::count_on_root ? 1 : ranks;
}

ncclResult_t collective(std::string_view function, ncclComm_t comm, cudaStream_t stream,
                        const Arguments& given, Enqueue enqueue) {
  return grouped(function, [&](Deferred& deferred) {
    Lane& lane = deferred.launches.lane_of(comm);
    const int ranks = lane.size();
    check_rank("root", given.root, ranks);
    const bool is_root = lane.rank() == given.root;
    const Call call{
        buffer_of("sendbuff", given.sendbuff, given.count, shares_in(given.sent, is_root, ranks),
                  given.type),
        buffer_of("recvbuff", given.recvbuff, given.count,
                  shares_in(given.received, is_root, ranks), given.type),
        given.op ? reduction_of(*given.op, given.type, lane.comm(), ranks) : Reduction(),
        given.root};
    // NCCL drops an empty collective, so a rank may as well leave it out.
    if (given.count == 0) return;
    lane.add(
        [=](Communicator& group, const CallOptions& options) { enqueue(group, call, options); },
        stream);
  });
}

void enqueue_broadcast(Communicator& group, const Call& call, const CallOptions& options) {
  group.broadcast(call.input, call.output, call.root, options);
}

}  // namespace
}  // namespace ringfold::detail::nccl

using namespace ringfold;
using namespace ringfold::detail::nccl;

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  return collective(__func__, comm, stream,
                    {sendbuff, Extent::count, recvbuff, Extent::count, count, datatype, op},
                    [](Communicator& group, const Call& call, const CallOptions& options) {
                      group.all_reduce(call.input, call.output, call.reduction, options);
                    });
}
RINGFOLD_PNCCL(ncclAllReduce);

ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return collective(
      __func__, comm, stream,
      {sendbuff, Extent::count, recvbuff, Extent::count_on_root, count, datatype, op, root},
      [](Communicator& group, const Call& call, const CallOptions& options) {
        group.reduce(call.input, call.output, call.reduction, call.root, options);
      });
}
RINGFOLD_PNCCL(ncclReduce);

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return collective(
      __func__, comm, stream,
      {sendbuff, Extent::all_shares, recvbuff, Extent::count, recvcount, datatype, op},
      [](Communicator& group, const Call& call, const CallOptions& options) {
        group.reduce_scatter(call.input, call.output, call.reduction, options);
      });
}
RINGFOLD_PNCCL(ncclReduceScatter);

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  return collective(
      __func__, comm, stream,
      {sendbuff, Extent::count_on_root, recvbuff, Extent::count, count, datatype, {}, root},
      enqueue_broadcast);
}
RINGFOLD_PNCCL(ncclBroadcast);

ncclResult_t ncclBcast(void* buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return collective(__func__, comm, stream,
                    {buff, Extent::count_on_root, buff, Extent::count, count, datatype, {}, root},
                    enqueue_broadcast);
}
RINGFOLD_PNCCL(ncclBcast);

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return collective(__func__, comm, stream,
                    {sendbuff, Extent::count, recvbuff, Extent::all_shares, sendcount, datatype},
                    [](Communicator& group, const Call& call, const CallOptions& options) {
                      group.all_gather(call.input, call.output, options);
                    });
}
RINGFOLD_PNCCL(ncclAllGather);

ncclResult_t ncclAlltoAll(const void* sendbuff, void* recvbuff, size_t count,
                          ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return collective(__func__, comm, stream,
                    {sendbuff, Extent::all_shares, recvbuff, Extent::all_shares, count, datatype},
                    [](Communicator& group, const Call& call, const CallOptions& options) {
                      group.all_to_all(call.input, call.output, options);
                    });
}
RINGFOLD_PNCCL(ncclAlltoAll);

ncclResult_t ncclGather(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return collective(
      __func__, comm, stream,
      {sendbuff, Extent::count, recvbuff, Extent::all_shares_on_root, count, datatype, {}, root},
      [](Communicator& group, const Call& call, const CallOptions& options) {
        group.gather(call.input, call.output, call.root, options);
      });
}
RINGFOLD_PNCCL(ncclGather);

ncclResult_t ncclScatter(const void* sendbuff, void* recvbuff, size_t count,
                         ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream) {
  return collective(
      __func__, comm, stream,
      {sendbuff, Extent::all_shares_on_root, recvbuff, Extent::count, count, datatype, {}, root},
      [](Communicator& group, const Call& call, const CallOptions& options) {
        group.scatter(call.input, call.output, call.root, options);
      });
}
RINGFOLD_PNCCL(ncclScatter);

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return grouped(__func__, [&](Deferred& deferred) {
    Lane& lane = deferred.launches.lane_of(comm);
    check_rank("peer", peer, lane.size());
    lane.add(Outgoing{buffer_of("sendbuff", sendbuff, count, 1, datatype), peer}, stream);
  });
}
RINGFOLD_PNCCL(ncclSend);

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return grouped(__func__, [&](Deferred& deferred) {
    Lane& lane = deferred.launches.lane_of(comm);
    check_rank("peer", peer, lane.size());
    lane.add(Incoming{buffer_of("recvbuff", recvbuff, count, 1, datatype), peer}, stream);
  });
}
RINGFOLD_PNCCL(ncclRecv);
