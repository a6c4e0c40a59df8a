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

Call check_all_reduce(const Group& group, const ConstBuffer& input, const Buffer& output, Op op,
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
  return {.input = empty ? &nothing : static_cast<const std::byte*>(input.data),
          .output = empty ? &nothing : static_cast<std::byte*>(output.data),
          .count = input.count,
          .type = input.type,
          .op = op,
          .forced_algorithm = group.selector().forced_by(options.algorithm),
          .timeout = timeout};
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

CallReport outcome_of(const Operation& operation) {
  if (operation.error) throw Error(*operation.error);
  return operation.report;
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

CallReport Communicator::all_reduce(ConstBuffer input, Buffer output, Op op,
                                    const CallOptions& options) {
  Group& on = group();
  Operation operation(
      on, keeping_order(on, [&] { return check_all_reduce(on, input, output, op, options); }),
      on.refusals());
  on.runtime().driver.run(operation);
  return outcome_of(operation);
}

Request Communicator::all_reduce_async(ConstBuffer input, Buffer output, Op op,
                                       const CallOptions& options) {
  Group& on = group();
  return keeping_order(on, [&] {
    auto operation = std::make_unique<Operation>(
        on, check_all_reduce(on, input, output, op, options), on.refusals());
    on.runtime().driver.submit(*operation);
    return Request(group_, std::move(operation));
  });
}

Request::Request() noexcept = default;
Request::Request(Request&& other) noexcept = default;

Request::Request(std::shared_ptr<Group> group, std::unique_ptr<Operation> operation)
    : group_(std::move(group)), operation_(std::move(operation)) {}

Request& Request::operator=(Request&& other) noexcept {
  if (this != &other) {
    finish();
    operation_ = std::move(other.operation_);
    group_ = std::move(other.group_);
  }
  return *this;
}

Request::~Request() { finish(); }

void Request::finish() noexcept {
  if (operation_) group_->runtime().driver.await(*operation_);
}

bool Request::test() {
  if (operation_ && !operation_->done.load(std::memory_order_acquire)) return false;
  wait();
  return true;
}

CallReport Request::wait() {
  finish();
  return operation_ ? outcome_of(*operation_) : CallReport{};
}

}  // namespace ringfold
