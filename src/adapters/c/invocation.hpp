// Turns the arguments of a C call into those of the C++ API.
#pragma once

#include "adapters/c/boundary.hpp"

namespace ringfold::detail {

static_assert(static_cast<int>(DataType::opaque) == RINGFOLD_OPAQUE);
static_assert(static_cast<int>(Op::premultiplied_sum) == RINGFOLD_PREMULTIPLIED_SUM);
static_assert(kAnySource == RINGFOLD_ANY_SOURCE && kAnyTag == RINGFOLD_ANY_TAG);
static_assert(kNoColor == RINGFOLD_NO_COLOR && kCurrentDevice == RINGFOLD_CURRENT_DEVICE);

// A value that does not fit must stay invalid, for the C++ API to refuse.
template <typename Enum>
Enum narrowed(std::int32_t value) {
  return static_cast<Enum>(std::min<std::uint32_t>(value, 0xff));
}

template <typename Void>
BasicBuffer<Void> buffer(Void* data, std::size_t count, ringfold_type type) {
  return {data, count, narrowed<DataType>(type)};
}

struct Shares {
  Counts counts;
  std::size_t total = 0;
  std::size_t own = 0;
};

class Invocation {
 public:
  Invocation(ringfold_comm comm, ringfold_request* request)
      : request_(cleared(request)), group_(handles().comms[comm]) {}

  void read(const ringfold_call_options* given) {
    if (given == nullptr) return;
    constexpr std::size_t kFirstSize = offsetof(ringfold_call_options, stream) + sizeof(void*);
    const ringfold_call_options known = read_struct(given, kFirstSize, "ringfold_call_options");
    options_ = {.algorithm = or_empty(known.algorithm), .timeout = timeout_from(known.timeout_ms)};
    if (known.on_device != 0) options_.stream = static_cast<Stream>(known.stream);
    factor_ = known.factor;
  }

  Communicator& group() const { return group_; }
  const CallOptions& options() const { return options_; }

  Reduction reduction(ringfold_op op) const {
    return op == RINGFOLD_PREMULTIPLIED_SUM ? premultiplied_sum(factor_) : narrowed<Op>(op);
  }

  std::size_t times_ranks(std::size_t count) const {
    std::size_t total = 0;
    if (__builtin_mul_overflow(count, group_.size(), &total)) {
      fail(ErrorCode::invalid_argument, "the argument `count`, {}, times {} ranks, overflows",
           count, group_.size());
    }
    return total;
  }

  Shares shares(const std::size_t* given, std::string_view name) const {
    Shares all{Counts(&non_null(given, name), group_.size())};
    all.own = all.counts[group_.rank()];
    for (const std::size_t count : all.counts) {
      if (__builtin_add_overflow(all.total, count, &all.total)) {
        fail(ErrorCode::invalid_argument, "the sum of the argument `{}` overflows", name);
      }
    }
    return all;
  }

  Shares shares_at(int root, const std::size_t* counts) const {
    return group_.rank() == root ? shares(counts, "counts") : Shares{};
  }

  // From here on, a refusal is the C++ API's.
  Communicator& forward() {
    forwarded_ = true;
    return group_;
  }
  bool forwarded() const { return forwarded_; }

  void keep(Request request) { *request_ = handles().requests.add(std::move(request)); }

  // Takes the arguments by itself, so that all are converted before the call counts as forwarded.
  template <typename Run, typename Start, typename... Arguments>
  CallReport make(Run run, Start start, const Arguments&... arguments) {
    if (request_ == nullptr) return run(forward(), arguments..., options_);
    keep(start(forward(), arguments..., options_));
    return {};
  }

 private:
  static ringfold_request* cleared(ringfold_request* request) {
    if (request != nullptr) *request = nullptr;
    return request;
  }

  ringfold_request* request_;
  Communicator& group_;
  CallOptions options_;
  double factor_ = 1;
  bool forwarded_ = false;
};

// Calls Communicator::name, or its _async form if the caller wants a request.
#define RINGFOLD_FORWARD(call, name, ...)                                                       \
  (call).make([](Communicator& on, const auto&... given) { return on.name(given...); },         \
              [](Communicator& on, const auto&... given) { return on.name##_async(given...); }, \
              __VA_ARGS__)

}  // namespace ringfold::detail
