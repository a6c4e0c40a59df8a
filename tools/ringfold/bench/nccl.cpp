#include "bench/nccl.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <bit>
#include <exception>

#include "failure.hpp"

namespace ringfold::cli {
namespace {

// NCCL's binary interface, which is fixed within version 2. Its header is not in the toolkit.
constexpr int kBytes = 0;

std::optional<int> nccl_type(DataType type) {
  switch (type) {
    case DataType::int8: return 0;
    case DataType::uint8: return 1;
    case DataType::int32: return 2;
    case DataType::uint32: return 3;
    case DataType::int64: return 4;
    case DataType::uint64: return 5;
    case DataType::float16: return 6;
    case DataType::float32: return 7;
    case DataType::float64: return 8;
    case DataType::bfloat16: return 9;
    default: return std::nullopt;
  }
}

std::optional<int> nccl_op(Op op) {
  switch (op) {
    case Op::sum: return 0;
    case Op::product: return 1;
    case Op::max: return 2;
    case Op::min: return 3;
    case Op::average:
    case Op::truncated_average: return 4;
    default: return std::nullopt;
  }
}

// It stays loaded, as NCCL leaves threads running.
void* load(const std::string& file) {
  void* handle = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw Failure(::dlerror());
  return handle;
}

template <typename Function>
Function* find(void* handle, const char* name) {
  void* address = ::dlsym(handle, name);
  if (address == nullptr) throw Failure(::dlerror());
  return reinterpret_cast<Function*>(address);
}

std::string path_of(void* symbol) {
  Dl_info info{};
  return ::dladdr(symbol, &info) != 0 ? info.dli_fname : "";
}

// A function that throws where NCCL's returns an error.
template <typename... Arguments>
class Entry {
 public:
  Entry(void* handle, const char* name)
      : name_(name),
        function_(find<int(Arguments...)>(handle, name)),
        explain_(find<const char*(int)>(handle, "ncclGetErrorString")) {}

  int attempt(Arguments... arguments) const { return function_(arguments...); }
  void operator()(Arguments... arguments) const { require(attempt(arguments...)); }
  void require(int result) const {
    if (result != 0) throw Failure(fmt::format("{}: {}", name_, explain_(result)));
  }

 private:
  const char* name_;
  int (*function_)(Arguments...);
  const char* (*explain_)(int);
};

template <typename Void>
std::size_t bytes_of(const BasicBuffer<Void>& buffer) {
  return buffer.count * buffer.element_bytes;
}

}  // namespace

struct Nccl::Library {
  using In = const void*;
  using Out = void*;
  using Count = std::size_t;

  void* handle;
  Entry<int*> version{handle, "ncclGetVersion"};
  Entry<Id*> make_id{handle, "ncclGetUniqueId"};
  Entry<Handle**, int, Id, int> init{handle, "ncclCommInitRank"};
  Entry<Handle*> destroy{handle, "ncclCommDestroy"};
  Entry<Handle*> abort{handle, "ncclCommAbort"};
  Entry<Handle*, int*> async_error{handle, "ncclCommGetAsyncError"};
  Entry<> group_start{handle, "ncclGroupStart"};
  Entry<> group_end{handle, "ncclGroupEnd"};
  Entry<In, Out, Count, int, int, Handle*, Stream> all_reduce{handle, "ncclAllReduce"};
  Entry<In, Out, Count, int, int, int, Handle*, Stream> reduce{handle, "ncclReduce"};
  Entry<In, Out, Count, int, int, Handle*, Stream> reduce_scatter{handle, "ncclReduceScatter"};
  Entry<In, Out, Count, int, int, Handle*, Stream> broadcast{handle, "ncclBroadcast"};
  Entry<In, Out, Count, int, Handle*, Stream> all_gather{handle, "ncclAllGather"};
  Entry<In, Count, int, int, Handle*, Stream> send{handle, "ncclSend"};
  Entry<Out, Count, int, int, Handle*, Stream> receive{handle, "ncclRecv"};
  std::string path = path_of(::dlsym(handle, "ncclGetVersion"));
};

Nccl::Nccl(const std::string& file) : library_(new Library{load(file)}) {}

Nccl::~Nccl() {
  if (communicator_ == nullptr) return;
  // After a failure its kernels may be waiting for a rank that has gone.
  (std::uncaught_exceptions() > 0 ? library_->abort : library_->destroy).attempt(communicator_);
}

std::string Nccl::name() const {
  if (is_own_adapter()) return "ringfold's own NCCL adapter";
  int code = 0;
  library_->version(&code);
  // Before 2.9 the minor version had one digit.
  const int major = code < 10'000 ? 1000 : 10'000;
  return fmt::format("NCCL {}.{}.{}", code / major, code % major / 100, code % 100);
}

const std::string& Nccl::path() const { return library_->path; }

// The search covers the libraries that this one needs, and the adapter needs libringfold.
bool Nccl::is_own_adapter() const {
  return ::dlsym(library_->handle, "ringfold_version") != nullptr;
}

Nccl::Id Nccl::make_id() const {
  Id id{};
  library_->make_id(&id);
  return id;
}

void Nccl::connect(const Id& id, int rank, int ranks) {
  rank_ = rank;
  ranks_ = ranks;
  Handle* made = nullptr;
  library_->init(&made, ranks_, id, rank_);
  communicator_ = made;
}

bool Nccl::has(const Collective& collective) {
  return collective.flow != Flow::none && !collective.has(kUneven);
}

bool Nccl::matches(const Collective& collective, const Call& call, bool in_place) const {
  if (!has(collective) || (in_place && collective.flow == Flow::exchanges)) return false;
  if (!collective.has(kReduces)) return true;
  // NCCL multiplies each input by 1/N first, which is exact only for a power of two.
  if (call.op.op == Op::average && !std::has_single_bit(static_cast<unsigned>(ranks_)))
    return false;
  return nccl_type(call.input.type) && nccl_op(call.op.op);
}

void Nccl::call(const Collective& collective, const Call& call) {
  const void* in = call.input.data;
  void* out = call.output.data;
  const Stream stream = *call.options.stream;
  if (collective.has(kReduces)) {
    const int type = *nccl_type(call.input.type);
    const int op = *nccl_op(call.op.op);
    if (collective.has_shares()) {
      library_->reduce_scatter(in, out, call.output.count, type, op, communicator_, stream);
    } else if (collective.has_root()) {
      library_->reduce(in, out, call.input.count, type, op, call.root, communicator_, stream);
    } else {
      library_->all_reduce(in, out, call.input.count, type, op, communicator_, stream);
    }
  } else if (collective.flow == Flow::whole) {
    library_->broadcast(in, out, bytes_of(call.output), kBytes, call.root, communicator_, stream);
  } else if (collective.flow == Flow::gathers && !collective.has_root()) {
    library_->all_gather(in, out, bytes_of(call.input), kBytes, communicator_, stream);
  } else {
    send_and_receive(collective, call);
  }
}

// Before 2.28, NCCL has the other collectives only in this form.
void Nccl::send_and_receive(const Collective& collective, const Call& call) {
  const Flow flow = collective.flow;
  const Stream stream = *call.options.stream;
  const std::size_t bytes = flow == Flow::scatters    ? bytes_of(call.output)
                            : flow == Flow::exchanges ? bytes_of(call.input) / ranks_
                                                      : bytes_of(call.input);
  const auto sends = [&](int from, int to) {
    if (flow == Flow::shift) return to == (from + 1) % ranks_;
    return flow == Flow::exchanges || (flow == Flow::scatters ? from : to) == call.root;
  };
  const bool input_has_shares = flow == Flow::scatters || flow == Flow::exchanges;
  const bool output_has_shares = flow == Flow::gathers || flow == Flow::exchanges;

  library_->group_start();
  for (int peer = 0; peer < ranks_; ++peer) {
    const std::size_t share = peer * bytes;
    const auto* in = static_cast<const char*>(call.input.data) + (input_has_shares ? share : 0);
    auto* out = static_cast<char*>(call.output.data) + (output_has_shares ? share : 0);
    if (peer == rank_ && in == out) continue;
    if (sends(rank_, peer)) library_->send(in, bytes, kBytes, peer, communicator_, stream);
    if (sends(peer, rank_)) library_->receive(out, bytes, kBytes, peer, communicator_, stream);
  }
  library_->group_end();
}

void Nccl::check() const {
  int error = 0;
  library_->async_error(communicator_, &error);
  library_->async_error.require(error);
}

}  // namespace ringfold::cli
