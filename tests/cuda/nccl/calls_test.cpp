// Each collective, type and operator, with NCCL's conventions.

#include <cstring>

#include "tests/cuda/nccl/cluster.hpp"

namespace ringfold::test {
namespace {

constexpr int kCount = 37;

// Element i of a rank's input, however long that is.
int input_at(int rank, int i) { return 1000 * (rank + 1) + i; }

// Where a collective's buffers lie and what it computes, in shares of kCount elements.
struct Shape {
  const char* name;
  bool input_has_all_shares;
  bool output_has_all_shares;
  bool input_only_on_root;
  bool output_only_on_root;
  std::function<ncclResult_t(const int*, int*, ncclComm_t, cudaStream_t)> call;
  std::function<int(int rank, int i)> output_at;
};

std::vector<Shape> shapes(int ranks, int root) {
  const auto sum_at = [=](int, int i) { return 500 * ranks * (ranks + 1) + ranks * i; };
  const auto gathered_at = [](int, int i) { return input_at(i / kCount, i % kCount); };
  return {
      {"AllReduce", false, false, false, false,
       [](const int* in, int* out, ncclComm_t comm, cudaStream_t stream) {
         return ncclAllReduce(in, out, kCount, ncclInt, ncclSum, comm, stream);
       },
       sum_at},
      {"Reduce", false, false, false, true,
       [=](const int* in, int* out, ncclComm_t comm, cudaStream_t stream) {
         return ncclReduce(in, out, kCount, ncclInt, ncclSum, root, comm, stream);
       },
       sum_at},
      {"ReduceScatter", true, false, false, false,
       [](const int* in, int* out, ncclComm_t comm, cudaStream_t stream) {
         return ncclReduceScatter(in, out, kCount, ncclInt, ncclSum, comm, stream);
       },
       [=](int rank, int i) { return sum_at(rank, rank * kCount + i); }},
      {"Broadcast", false, false, true, false,
       [=](const int* in, int* out, ncclComm_t comm, cudaStream_t stream) {
         return ncclBroadcast(in, out, kCount, ncclInt, root, comm, stream);
       },
       [=](int, int i) { return input_at(root, i); }},
      {"AllGather", false, true, false, false,
       [](const int* in, int* out, ncclComm_t comm, cudaStream_t stream) {
         return ncclAllGather(in, out, kCount, ncclInt, comm, stream);
       },
       gathered_at},
      {"Gather", false, true, false, true,
       [=](const int* in, int* out, ncclComm_t comm, cudaStream_t stream) {
         return ncclGather(in, out, kCount, ncclInt, root, comm, stream);
       },
       gathered_at},
      {"Scatter", true, false, true, false,
       [=](const int* in, int* out, ncclComm_t comm, cudaStream_t stream) {
         return ncclScatter(in, out, kCount, ncclInt, root, comm, stream);
       },
       [=](int rank, int i) { return input_at(root, rank * kCount + i); }},
      {"AlltoAll", true, true, false, false,
       [](const int* in, int* out, ncclComm_t comm, cudaStream_t stream) {
         return ncclAlltoAll(in, out, kCount, ncclInt, comm, stream);
       },
       [](int rank, int i) { return input_at(i / kCount, rank * kCount + i % kCount); }},
  };
}

// Out of place, a buffer that a rank does not need is null. In place, it is there all the same.
void try_shape(Cluster& cluster, const Shape& shape, int root, bool in_place) {
  const int whole = cluster.size() * kCount;
  const int input_count = shape.input_has_all_shares ? whole : kCount;
  const int output_count = shape.output_has_all_shares ? whole : kCount;
  const auto input_offset = [&](int rank) {
    return in_place && input_count < output_count ? rank * kCount : 0;
  };
  const auto output_offset = [&](int rank) {
    return !in_place ? whole : output_count < input_count ? rank * kCount : 0;
  };
  const auto before = [&](int rank) {
    Ints values(2 * whole, -1);
    for (int i = 0; i < input_count; ++i) values[input_offset(rank) + i] = input_at(rank, i);
    return values;
  };
  const auto data = cluster.put_on_each(before);
  cluster.run([&](int rank) {
    const bool spare = !in_place && rank != root;
    ok(shape.call(spare && shape.input_only_on_root ? nullptr : data[rank] + input_offset(rank),
                  spare && shape.output_only_on_root ? nullptr : data[rank] + output_offset(rank),
                  cluster.comms[rank], cluster.streams[rank]));
  });
  for (int rank = 0; rank < cluster.size(); ++rank) {
    CAPTURE(rank);
    Ints after = before(rank);
    const int written = rank == root || !shape.output_only_on_root ? output_count : 0;
    for (int i = 0; i < written; ++i) after[output_offset(rank) + i] = shape.output_at(rank, i);
    CHECK(cluster.get(data[rank], after.size()) == after);
  }
}

TEST_CASE("every collective works out of place and in place, and writes nothing else") {
  if (skipped()) return;
  for (const int ranks : {1, 3}) {
    Cluster cluster(ranks);
    const int root = ranks / 2;
    for (const Shape& shape : shapes(ranks, root)) {
      for (const bool in_place : {false, true}) {
        CAPTURE(ranks, shape.name, in_place);
        try_shape(cluster, shape, root, in_place);
      }
    }
  }
}

using Bytes = std::vector<unsigned char>;

template <typename T>
Bytes bytes_of(T value) {
  Bytes bytes(sizeof value);
  std::memcpy(bytes.data(), &value, sizeof value);
  return bytes;
}

// An integer type takes the whole part, wrapped.
Bytes element(ncclDataType_t type, double value) {
  switch (type) {
    case ncclFloat16: return bytes_of(__half_raw(__double2half(value)));
    case ncclBfloat16: return bytes_of(__nv_bfloat16_raw(__double2bfloat16(value)));
    case ncclFloat32: return bytes_of(static_cast<float>(value));
    case ncclFloat64: return bytes_of(value);
    default:
      Bytes bytes = bytes_of(static_cast<std::int64_t>(value));
      bytes.resize(type <= ncclUint8 ? 1 : type <= ncclUint32 ? 4 : 8);
      return bytes;
  }
}

constexpr ncclDataType_t kReducible[] = {ncclInt8,    ncclUint8,   ncclInt32,   ncclUint32,
                                         ncclInt64,   ncclUint64,  ncclFloat16, ncclFloat32,
                                         ncclFloat64, ncclBfloat16};

bool is_unsigned(ncclDataType_t type) {
  return type == ncclUint8 || type == ncclUint32 || type == ncclUint64;
}

// What two ranks get from one element each. With factors, the operator is a pre-multiplied sum.
Bytes reduce_pair(Cluster& pair, ncclDataType_t type, ncclRedOp_t op,
                  const std::vector<double>& values, const std::vector<double>& factors = {}) {
  unsigned char* const data[] = {pair.put(0, element(type, values[0])),
                                 pair.put(1, element(type, values[1]))};
  pair.run([&](int rank) {
    ncclComm_t comm = pair.comms[rank];
    if (!factors.empty()) {
      Bytes scalar = element(type, factors[rank]);
      ok(ncclRedOpCreatePreMulSum(&op, scalar.data(), type, ncclScalarHostImmediate, comm));
    }
    ok(ncclAllReduce(data[rank], data[rank], 1, type, op, comm, pair.streams[rank]));
    // Before the group ends, as NCCL allows.
    if (!factors.empty()) ok(ncclRedOpDestroy(op, comm));
  });
  Bytes result = pair.get(data[0], element(type, 0).size());
  CHECK(pair.get(data[1], result.size()) == result);
  return result;
}

TEST_CASE("every type has every operator") {
  if (skipped()) return;
  Cluster pair(2);
  for (const ncclDataType_t type : kReducible) {
    CAPTURE(type);
    CHECK(reduce_pair(pair, type, ncclSum, {-9, 2}) == element(type, -7));
    CHECK(reduce_pair(pair, type, ncclProd, {-9, 2}) == element(type, -18));
    CHECK(reduce_pair(pair, type, ncclMax, {-9, 2}) == element(type, is_unsigned(type) ? -9 : 2));
    CHECK(reduce_pair(pair, type, ncclMin, {-9, 2}) == element(type, is_unsigned(type) ? 2 : -9));
    // An integer average goes towards zero.
    const double sign = is_unsigned(type) ? 1 : -1;
    CHECK(reduce_pair(pair, type, ncclAvg, {9 * sign, 2 * sign}) == element(type, 5.5 * sign));
    // For an unsigned type, -3 is a factor near the largest.
    CHECK(reduce_pair(pair, type, ncclSum, {4, 6}, {-3, 5}) == element(type, 18));
    if (type >= ncclFloat16)
      CHECK(reduce_pair(pair, type, ncclSum, {4, 6}, {0.375, -1.5}) == element(type, -7.5));
  }
  CHECK(reduce_pair(pair, ncclInt8, ncclAvg, {100, 101}) == element(ncclInt8, -55 / 2.0));
  CHECK(reduce_pair(pair, ncclInt64, ncclSum, {1, 1}, {0x1p53, -1}) ==
        element(ncclInt64, 0x1p53 - 1));
}

TEST_CASE("a float16 average does not overflow on its way round a ring") {
  if (skipped()) return;
  setenv("RINGFOLD_ALGORITHM", "ring", 1);
  Cluster cluster(4);
  unsetenv("RINGFOLD_ALGORITHM");
  const Bytes large = element(ncclHalf, 60000);
  std::vector<unsigned char*> data(4);
  for (int rank = 0; rank < 4; ++rank) data[rank] = cluster.put(rank, large);
  cluster.run([&](int rank) {
    ok(ncclAllReduce(data[rank], data[rank], 1, ncclHalf, ncclAvg, cluster.comms[rank],
                     cluster.streams[rank]));
  });
  // The partial sum of three rounds.
  const Bytes result = cluster.get(data[0], 2);
  __half_raw raw;
  std::memcpy(&raw, result.data(), sizeof raw);
  CHECK(std::abs(__half2float(raw) - 60000) <= 32);
}

TEST_CASE("8-bit floats are copied, and empty calls need no buffers") {
  if (skipped()) return;
  Cluster pair(2);
  unsigned char* const data[] = {pair.put(0, Bytes{1, 0, 0xff, 0}), pair.put(1, Bytes{0, 2, 7, 0})};
  pair.run([&](int rank) {
    ncclComm_t comm = pair.comms[rank];
    cudaStream_t stream = pair.streams[rank];
    if (rank == 0) ok(ncclAllReduce(nullptr, nullptr, 0, ncclInt, ncclSum, comm, stream));
    ok(ncclAllGather(data[rank] + rank, data[rank], 1, ncclFloat8e4m3, comm, stream));
    ok(ncclSend(nullptr, 0, ncclInt, 1 - rank, comm, stream));
    ok(ncclRecv(nullptr, 0, ncclInt, 1 - rank, comm, stream));
    ok(ncclSend(data[rank] + 2, 1, ncclFloat8e5m2, 1 - rank, comm, stream));
    ok(ncclRecv(data[rank] + 3, 1, ncclFloat8e5m2, 1 - rank, comm, stream));
  });
  CHECK(pair.get(data[0], 4) == Bytes{1, 2, 0xff, 7});
  CHECK(pair.get(data[1], 4) == Bytes{1, 2, 7, 0xff});
}

// nccl-tests times this, and does not look at the result.
TEST_CASE("a group may receive into the bytes that it sends") {
  if (skipped()) return;
  for (const int ranks : {1, 2}) {
    Cluster cluster(ranks);
    const auto data = cluster.put_on_each([](int) { return Ints(kCount, 5); });
    cluster.run([&](int rank) {
      const int peer = ranks - 1 - rank;
      ok(ncclSend(data[rank], kCount, ncclInt, peer, cluster.comms[rank], cluster.streams[rank]));
      ok(ncclRecv(data[rank], kCount, ncclInt, peer, cluster.comms[rank], cluster.streams[rank]));
    });
    CHECK(cluster.get(data[0], kCount) == Ints(kCount, 5));
  }
}

}  // namespace
}  // namespace ringfold::test
