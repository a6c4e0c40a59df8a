#include "ringfold/communicator.hpp"

#include <cstdint>

#include "base/errors.hpp"
#include "engine/group.hpp"

namespace ringfold {
namespace {

using detail::Call;
using detail::fail;
using detail::Group;
using detail::Operation;
using detail::Signature;

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

// Stands in for the null pointers of empty buffers. Never read or written.
std::byte nothing{};

[[noreturn, gnu::cold]] void refuse_reduction(DataType type, Op op) {
  if (size_of(type) == 0) fail(kInvalid, "{} is not a data type", static_cast<int>(type));
  if (op > Op::truncated_average) fail(kInvalid, "{} is not an operation", static_cast<int>(op));
  const char* hint = op == Op::average             ? ", since it would have to round; use "
                                                     "truncated_average, or sum and divide"
                     : op == Op::truncated_average ? "; use average"
                                                   : "; it needs an integer type";
  fail(kInvalid, "the operation {} does not fit the type {}{}", to_string(op), to_string(type),
       hint);
}

[[gnu::always_inline]] inline void describe_all_reduce(Call& call, const Group& group,
                                                       const ConstBuffer& input,
                                                       const Buffer& output, Op op,
                                                       const CallOptions& options) {
  if (input.type != output.type) {
    fail(kInvalid, "the input is {} but the output is {}", to_string(input.type),
         to_string(output.type));
  }
  if (!supports(input.type, op)) refuse_reduction(input.type, op);
  if (input.count != output.count) {
    fail(kInvalid, "the input has {} elements but the output has {}", input.count, output.count);
  }
  // No address space is this large, and the limit leaves room for sums of sizes.
  constexpr std::size_t kMostElements = std::size_t{1} << 56;
  if (input.count > kMostElements) {
    fail(kInvalid, "a count of {} elements is more than any memory holds", input.count);
  }
  const auto from = reinterpret_cast<std::uintptr_t>(input.data);
  const auto to = reinterpret_cast<std::uintptr_t>(output.data);
  const bool empty = input.count == 0;
  if ((from == 0 || to == 0) && !empty) {
    fail(kInvalid, "the {} is null but has {} elements", from == 0 ? "input" : "output",
         input.count);
  }
  const std::size_t apart = from < to ? to - from : from - to;
  if (apart != 0 && apart < input.count * size_of(input.type)) {
    fail(kInvalid,
         "the input and the output overlap in part, {} bytes apart; pass the same buffer or "
         "separate ones",
         apart);
  }
  const auto timeout = options.timeout.value_or(group.runtime().settings.timeout);
  if (timeout.count() <= 0) {
    fail(kInvalid, "the timeout is {} ms, but must be positive", timeout.count());
  }
  call.input = empty ? &nothing : static_cast<const std::byte*>(input.data);
  call.output = empty ? &nothing : static_cast<std::byte*>(output.data);
  call.wanted =
      Signature(0, input.count, input.type, op, group.selector().forced_by(options.algorithm));
  call.timeout = timeout;
  call.refusals = group.refusals();
}

// Whatever keeps a call from starting, it keeps its place in the group's order.
template <typename Start>
auto keeping_order(Group& group, Start start) {
  try {
    return start();
  } catch (...) {
    group.count_refusal();
    throw detail::current_error();
  }
}

}  // namespace

Communicator::Communicator(std::shared_ptr<Group> group) noexcept : group_(std::move(group)) {}

Group& Communicator::group() const {
  if (!group_) fail(kInvalid, "the communicator is empty: it was moved from, or never set");
  return *group_;
}

int Communicator::rank() const { return group().rank(); }
int Communicator::size() const { return group().size(); }
Statistics Communicator::statistics() const { return group().statistics(); }
void Communicator::abort(std::string_view reason) { group().abort(reason); }

CallReport Communicator::all_reduce(const ConstBuffer& input, const Buffer& output, Op op,
                                    const CallOptions& options) {
  Group& on = group();
  CallReport report;
  Operation operation(on, report);
  keeping_order(on, [&] { describe_all_reduce(operation.call, on, input, output, op, options); });
  on.runtime().driver.run(operation);
  if (operation.error != nullptr) throw Error(*operation.error);
  return report;
}

// A call that outlives the function that started it.
struct Request::State {
  explicit State(std::shared_ptr<Group> on) : group(std::move(on)), operation(*group, report) {}

  std::shared_ptr<Group> group;
  CallReport report;
  Operation operation;
};

Request Communicator::all_reduce_async(const ConstBuffer& input, const Buffer& output, Op op,
                                       const CallOptions& options) {
  Group& on = group();
  return keeping_order(on, [&] {
    auto state = std::make_unique<Request::State>(group_);
    describe_all_reduce(state->operation.call, on, input, output, op, options);
    on.runtime().driver.submit(state->operation);
    return Request(std::move(state));
  });
}

Request::Request() noexcept = default;
Request::Request(Request&& other) noexcept = default;

Request::Request(std::unique_ptr<State> state) noexcept : state_(std::move(state)) {}

Request& Request::operator=(Request&& other) noexcept {
  if (this != &other) {
    finish();
    state_ = std::move(other.state_);
  }
  return *this;
}

Request::~Request() { finish(); }

void Request::finish() noexcept {
  if (state_) state_->group->runtime().driver.await(state_->operation);
}

bool Request::test() {
  if (state_ && !state_->operation.done.load(std::memory_order_acquire)) return false;
  wait();
  return true;
}

CallReport Request::wait() {
  if (!state_) return {};
  finish();
  if (state_->operation.error != nullptr) throw Error(*state_->operation.error);
  return state_->report;
}

}  // namespace ringfold
