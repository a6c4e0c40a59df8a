// Bad input, what is unsupported, and how errors are told.

#include <net/if.h>
#include <unistd.h>

#include <cstdio>
#include <future>
#include <optional>
#include <utility>

#include "tests/cuda/nccl/cluster.hpp"

namespace ringfold::test {
namespace {

void invalid(ncclResult_t result, const std::string& text) {
  refused(result, ncclInvalidArgument, text);
}

// Sets a variable for a while, or with null removes it.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    set(value);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { set(before_ ? before_->c_str() : nullptr); }

 private:
  void set(const char* value) const {
    value != nullptr ? setenv(name_, value, 1) : unsetenv(name_);
  }

  const char* name_;
  std::optional<std::string> before_;
};

TEST_CASE("a call with bad arguments is refused, and the ranks stay in step") {
  if (skipped()) return;
  Cluster pair(2);
  ncclComm_t comm = pair.comms[0];
  cudaStream_t stream = pair.streams[0];
  int* const data = pair.put(0, Ints(4));
  const auto reduce = [&](ncclDataType_t type, ncclRedOp_t op) {
    return ncclAllReduce(data, data, 1, type, op, comm, stream);
  };
  invalid(reduce(ncclNumTypes, ncclSum), "12 is not a data type");
  invalid(reduce(ncclInt, ncclMaxRedOp), "not a live operator");
  invalid(reduce(ncclFloat8e4m3, ncclSum), "not reduce them");
  invalid(ncclAllReduce(nullptr, data, 1, ncclInt, ncclSum, comm, stream), "`sendbuff` is null");
  invalid(ncclGather(data, nullptr, 1, ncclInt, 0, comm, stream), "`recvbuff` is null");
  invalid(ncclScatter(data, data, 1, ncclInt, -1, comm, stream), "the root is -1");
  invalid(ncclAllGather(data, data, SIZE_MAX / 2 + 1, ncclChar, comm, stream), "any memory holds");
  invalid(ncclSend(data, 1, ncclInt, 2, comm, stream), "the peer is 2");
  invalid(ncclRecv(data, 1, ncclInt, -1, comm, stream), "the peer is -1");
  invalid(ncclSend(data, 1, ncclInt, 0, comm, stream), "sends to itself");
  invalid(ncclBcast(data, 1, ncclInt, 0, nullptr, stream), "the communicator is null");
  invalid(ncclBcast(data, 1, ncclInt, 0, reinterpret_cast<ncclComm_t>(&pair), stream),
          "not a handle");
  invalid(ncclCommCount(comm, nullptr), "`count` is null");
  invalid(ncclCommGetAsyncError(comm, nullptr), "`asyncError` is null");
  ncclComm_t child = comm;
  invalid(ncclCommSplit(comm, -2, 0, &child, nullptr), "the color is -2");
  CHECK(child == nullptr);

  ncclRedOp_t op = ncclSum;
  std::int64_t scalar = (std::int64_t{1} << 53) + 1;
  const auto create = [&](ncclDataType_t type, ncclScalarResidence_t residence, int rank) {
    return ncclRedOpCreatePreMulSum(&op, &scalar, type, residence, pair.comms[rank]);
  };
  invalid(create(ncclInt64, ncclScalarHostImmediate, 0), "2^53");
  invalid(create(ncclInt, ncclScalarDevice, 0), "ncclScalarHostImmediate");
  invalid(create(ncclFloat8e5m2, ncclScalarHostImmediate, 0), "not reduce them");
  ok(create(ncclInt, ncclScalarHostImmediate, 0));
  invalid(reduce(ncclFloat, op), "created for int32");
  ok(ncclRedOpDestroy(op, comm));
  invalid(reduce(ncclInt, op), "not a live operator");
  invalid(ncclRedOpDestroy(ncclSum, comm), "not a live operator");
  ok(create(ncclInt, ncclScalarHostImmediate, 1));
  invalid(reduce(ncclInt, op), "for this communicator");

  // These are ringfold's to refuse, so both ranks must make them.
  int on_host = 0;
  for (int rank : {0, 1}) {
    invalid(ncclBcast(&on_host, 1, ncclInt, 0, pair.comms[rank], pair.streams[rank]), "host");
    int* const own = pair.put(rank, Ints(4));
    invalid(ncclAllReduce(own, own + 1, 2, ncclInt, ncclSum, pair.comms[rank], pair.streams[rank]),
            "overlap");
  }
  CHECK(pair.sum_ranks(pair.comms) == Ints{3, 3});
}

TEST_CASE("a start-up with bad arguments gives a null communicator") {
  if (skipped()) return;
  ncclUniqueId id{};
  ncclComm_t comm = nullptr;
  invalid(ncclGetUniqueId(nullptr), "`uniqueId` is null");
  invalid(ncclCommInitRank(nullptr, 1, id, 0), "is null");
  invalid(ncclCommInitRank(&comm, 0, id, 0), "`nranks` is 0");
  invalid(ncclCommInitRank(&comm, 2, id, 2), "the rank is 2");
  invalid(ncclCommInitRankScalable(&comm, 1, 0, 0, &id, nullptr), "`nId` is 0");
  invalid(ncclCommInitAll(&comm, -1, nullptr), "`ndev` is -1");
  const int absent = 999;
  invalid(ncclCommInitAll(&comm, 1, &absent), "device 999");
  ncclConfig_t config{};
  invalid(ncclCommInitRankConfig(&comm, 1, id, 0, &config), "NCCL_CONFIG_INITIALIZER");
  config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 2;
  invalid(ncclCommInitRankConfig(&comm, 1, id, 0, &config), "`blocking` is 2");
  id.internal[3] = 1;
  invalid(ncclCommInitRank(&comm, 1, id, 0), "garbled");
  CHECK(comm == nullptr);
  const Variable setting("RINGFOLD_TRANSPORT", "pigeon");
  refused(ncclCommInitAll(&comm, 1, nullptr), ncclInvalidUsage, "pigeon");
}

TEST_CASE("hints succeed, and what cannot be done says so") {
  if (skipped()) return;
  Cluster one(1);
  ncclComm_t comm = one.comms[0];
  int* const data = one.put(0, Ints(4));
  void* handle = data;
  ok(ncclCommRegister(comm, data, 16, &handle));
  ok(ncclCommDeregister(comm, handle));
  invalid(ncclCommDeregister(comm, data), "did not come from this library");
  auto* window = reinterpret_cast<ncclWindow_t>(data);
  ok(ncclCommWindowRegister(comm, data, 16, &window, NCCL_WIN_COLL_SYMMETRIC));
  ok(ncclCommWindowDeregister(comm, window));

  refused(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT), ncclInvalidUsage, "ncclCommRevoke: ringfold");
  ncclComm_t smaller = comm;
  int gone[] = {0, 1};
  invalid(ncclCommShrink(comm, gone, 0, &smaller, nullptr, 0), "`excludeRanksCount` is 0");
  invalid(ncclCommShrink(comm, nullptr, 1, &smaller, nullptr, 0), "excludeRanksList");
  invalid(ncclCommShrink(comm, gone + 1, 1, &smaller, nullptr, 0), "excludeRanksList");
  invalid(ncclCommShrink(comm, gone, 1, &smaller, nullptr, 0), "rank 0 is excluded");
  invalid(ncclCommShrink(comm, gone, 1, &smaller, nullptr, 2), "the flags are 2");
  CHECK(smaller == nullptr);
  refused(ncclMemAlloc(&handle, std::size_t{1} << 50), ncclUnhandledCudaError,
          "cudaErrorMemoryAllocation");
  CHECK(one.sum_ranks(one.comms) == Ints{1});
  ok(ncclCommDestroy(comm));
  invalid(ncclCommDestroy(std::exchange(one.comms[0], nullptr)), "destroyed");
}

std::string printed_by(const std::function<void()>& call) {
  FILE* const file = std::tmpfile();
  REQUIRE(file != nullptr);
  const int original = dup(STDERR_FILENO);
  dup2(fileno(file), STDERR_FILENO);
  call();
  dup2(original, STDERR_FILENO);
  close(original);
  std::string text(4096, '\0');
  REQUIRE(std::fseek(file, 0, SEEK_SET) == 0);
  text.resize(std::fread(text.data(), 1, text.size(), file));
  std::fclose(file);
  return text;
}

TEST_CASE("an error is kept for every thread, and printed if NCCL_DEBUG asks") {
  {
    const Variable level("NCCL_DEBUG", "VERSION");
    CHECK(printed_by([] { ncclGroupEnd(); }).empty());
  }
  const Variable level("NCCL_DEBUG", "warn");
  const std::string message = "ncclGetVersion: the argument `version` is null";
  CHECK(printed_by([] { ncclGetVersion(nullptr); }) == "NCCL WARN (ringfold) " + message + "\n");
  const auto last_error = [] { return std::string(ncclGetLastError(nullptr)); };
  CHECK(std::async(std::launch::async, last_error).get() == message);
}

TEST_CASE("NCCL_SOCKET_IFNAME selects the interface unless RINGFOLD_IFNAME does") {
  if (skipped()) return;
  const auto start_with = [](const std::string& filter) {
    const Variable selection("NCCL_SOCKET_IFNAME", filter.c_str());
    ncclUniqueId id;
    if (const ncclResult_t result = ncclGetUniqueId(&id); result != ncclSuccess) return result;
    REQUIRE_THAT(std::string(id.internal, sizeof id.internal), mentions("127.0.0.1"));
    ncclComm_t comm = nullptr;
    ok(ncclCommInitRank(&comm, 1, id, 0));
    return ncclCommDestroy(comm);
  };
  ok(start_with("nowhere"));

  std::string all_but_loopback = "^=nowhere";
  struct if_nameindex* const interfaces = if_nameindex();
  REQUIRE(interfaces != nullptr);
  for (const auto* one = interfaces; one->if_name != nullptr; ++one) {
    if (std::string(one->if_name) != "lo") all_but_loopback += std::string(",") + one->if_name;
  }
  if_freenameindex(interfaces);

  const Variable own("RINGFOLD_IFNAME", nullptr);
  for (const std::string filter : {"lo", "=nowhere,lo"}) ok(start_with(filter));
  ok(start_with(all_but_loopback));
  for (const std::string filter : {"nowhere", "=l"})
    refused(start_with(filter), ncclInvalidUsage, "NCCL_SOCKET_IFNAME is \"" + filter);
  refused(start_with(all_but_loopback + ",lo"), ncclInvalidUsage, "selects no interface");
}

}  // namespace
}  // namespace ringfold::test
