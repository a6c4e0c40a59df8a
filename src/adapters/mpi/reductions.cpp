// All ranks give a reduction the same count, datatype and operation, so those decide.
#include <algorithm>
#include <numeric>

#include "adapters/mpi/dispatch.hpp"
#include "adapters/mpi/predefined.hpp"
#include "adapters/mpi/scratch.hpp"

namespace ringfold::detail::dropin {
namespace {

// No buffer holds more, and the limit leaves room for sizes in bytes.
constexpr MPI_Count kMostItems = MPI_Count{1} << 55;

template <typename Word>
void write_truth_values(const void* from, std::byte* to, std::size_t count) {
  for (std::size_t at = 0; at < count * sizeof(Word); at += sizeof(Word)) {
    Word word;
    std::memcpy(&word, static_cast<const std::byte*>(from) + at, sizeof word);
    word = word != 0;
    std::memcpy(to + at, &word, sizeof word);
  }
}

// A datatype and an operation. The rest is for after judge() has found no reason to pass.
class Arithmetic {
 public:
  [[gnu::always_inline]] Reason judge(MPI_Datatype type, MPI_Op op) {
    type_ = predefined.find_type(type);
    op_ = predefined.find_op(op);
    if (op_ == nullptr) return Reason::operation;
    if (type_ == nullptr || type_->operations == 0) return Reason::datatype;
    return (type_->operations & op_->bit) != 0 ? Reason::none : Reason::operation;
  }

  Op op() const { return op_->op; }
  std::size_t elements(std::size_t items) const { return items * type_->parts; }
  std::size_t bytes(std::size_t items) const { return items * type_->bytes; }

  Buffer output(void* data, std::size_t items) const {
    return {data, elements(items), type_->element};
  }

  [[gnu::always_inline]] ConstBuffer input(const void* data, std::size_t items,
                                           Scratch& scratch) const {
    if (needs_truth_values()) [[unlikely]] {
      data = truth_values(data, items, scratch);
    }
    return {data, elements(items), type_->element};
  }

  Habit habit() const {
    if (needs_truth_values() || type_->parts != 1) return {};
    return {type_->handle, op_->handle, kMostItems, type_->element, op_->op, type_->bytes};
  }

 private:
  bool needs_truth_values() const {
    return op_->bit == kLogical && (type_->operations & kNeedsTruthValues) != 0;
  }

  [[gnu::noinline]] const void* truth_values(const void* data, std::size_t items,
                                             Scratch& scratch) const {
    if (data == nullptr) return data;
    std::byte* values = scratch.take(bytes(items));
    if (type_->bytes == 1) write_truth_values<std::uint8_t>(data, values, items);
    if (type_->bytes == 2) write_truth_values<std::uint16_t>(data, values, items);
    if (type_->bytes == 4) write_truth_values<std::uint32_t>(data, values, items);
    if (type_->bytes == 8) write_truth_values<std::uint64_t>(data, values, items);
    return values;
  }

  const PredefinedType* type_ = nullptr;
  const PredefinedOp* op_ = nullptr;
};

// Counts of items in the whole input, before this rank's share, and in it.
struct Share {
  std::size_t total;
  std::size_t before;
  std::size_t own;
};

// Without `uneven`, the shares are equal.
void scatter_shares(Communicator& group, const void* send, void* receive, const Share& share,
                    const Arithmetic& how, Counts uneven = {}) {
  Scratch truths;
  Scratch copy;
  const bool in_place = send == MPI_IN_PLACE;
  ConstBuffer input = how.input(in_place ? receive : send, share.total, truths);
  Buffer output = how.output(receive, share.own);
  // In place, ringfold leaves a share where it was, but MPI wants it at the start.
  const bool moves = in_place && input.data == receive && receive != nullptr;
  if (moves) {
    output.data = static_cast<std::byte*>(receive) + how.bytes(share.before);
  } else {
    input.data = copy.apart(input.data, how.bytes(share.total), receive, how.bytes(share.own));
  }
  uneven.empty() ? group.reduce_scatter(input, output, how.op(), kPlainCall)
                 : group.reduce_scatter_v(input, output, uneven, how.op(), kPlainCall);
  if (moves && share.before != 0) std::memmove(receive, output.data, how.bytes(share.own));
}

bool is_count(MPI_Count count) { return count >= 0 && count <= kMostItems; }

template <typename Count>
[[gnu::noinline]] int allreduce_anew(const void* send, void* receive, Count count,
                                     MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  Arithmetic how;
  return dispatch(
      Call::allreduce, comm,
      [&](const Team&) {
        return !is_count(count) || receive == MPI_IN_PLACE ? Reason::invalid : how.judge(type, op);
      },
      [&](Team& team, Communicator& group) {
        team.habit = how.habit();
        Scratch truths;
        group.all_reduce(how.input(send == MPI_IN_PLACE ? receive : send, count, truths),
                         how.output(receive, count), how.op(), kPlainCall);
      },
      [&] { return mpi.form<Count>().Allreduce(send, receive, count, type, op, comm); });
}

// A small all-reduce is so quick that judging it anew would show.
template <typename Count>
int allreduce(const void* send, void* receive, Count count, MPI_Datatype type, MPI_Op op,
              MPI_Comm comm) {
  Team* team = recent_team_of(comm);
  const auto items = static_cast<std::size_t>(count);
  if (team == nullptr || team->habit.type != type || team->habit.op != op ||
      items >= team->habit.count_limit || receive == MPI_IN_PLACE ||
      is_nudge_due(*team, Call::allreduce)) [[unlikely]] {
    return allreduce_anew(send, receive, count, type, op, comm);
  }
  ++team->taken[static_cast<int>(Call::allreduce)];
  const Habit& habit = team->habit;
  try {
    team->group.all_reduce(
        {send == MPI_IN_PLACE ? receive : send, items, habit.element, habit.element_bytes},
        {receive, items, habit.element, habit.element_bytes}, habit.operation, kPlainCall);
  } catch (const std::exception&) {
    return raise_current_error(Call::allreduce, comm);
  }
  return MPI_SUCCESS;
}

template <typename Count>
int reduce(const void* send, void* receive, Count count, MPI_Datatype type, MPI_Op op, int root,
           MPI_Comm comm) {
  Arithmetic how;
  return dispatch(
      Call::reduce, comm,
      [&](const Team& team) {
        const bool valid = is_count(count) && root >= 0 && root < team.size &&
                           (team.rank == root ? receive : send) != MPI_IN_PLACE;
        return valid ? how.judge(type, op) : Reason::invalid;
      },
      [&](const Team&, Communicator& group) {
        Scratch truths;
        group.reduce(how.input(send == MPI_IN_PLACE ? receive : send, count, truths),
                     how.output(receive, count), how.op(), root, kPlainCall);
      },
      [&] { return mpi.form<Count>().Reduce(send, receive, count, type, op, root, comm); });
}

template <typename Count>
int reduce_scatter_block(const void* send, void* receive, Count count, MPI_Datatype type, MPI_Op op,
                         MPI_Comm comm) {
  Arithmetic how;
  return dispatch(
      Call::reduce_scatter_block, comm,
      [&](const Team&) {
        return !is_count(count) || receive == MPI_IN_PLACE ? Reason::invalid : how.judge(type, op);
      },
      [&](const Team& team, Communicator& group) {
        const auto own = static_cast<std::size_t>(count);
        scatter_shares(group, send, receive, {own * team.size, own * team.rank, own}, how);
      },
      [&] { return mpi.form<Count>().Reduce_scatter_block(send, receive, count, type, op, comm); });
}

template <typename Count>
int reduce_scatter(const void* send, void* receive, const Count* counts, MPI_Datatype type,
                   MPI_Op op, MPI_Comm comm) {
  Arithmetic how;
  return dispatch(
      Call::reduce_scatter, comm,
      [&](const Team& team) {
        const bool valid = counts != nullptr && receive != MPI_IN_PLACE &&
                           std::all_of(counts, counts + team.size, is_count);
        return valid ? how.judge(type, op) : Reason::invalid;
      },
      [&](Team& team, Communicator& group) {
        const auto sum = [&](int ranks) {
          return std::accumulate(counts, counts + ranks, std::size_t{0});
        };
        const Share share{sum(team.size), sum(team.rank),
                          static_cast<std::size_t>(counts[team.rank])};
        if (std::equal(counts + 1, counts + team.size, counts)) {
          return scatter_shares(group, send, receive, share, how);
        }
        team.shares.resize(team.size);
        for (int rank = 0; rank < team.size; ++rank) team.shares[rank] = how.elements(counts[rank]);
        scatter_shares(group, send, receive, share, how, team.shares);
      },
      [&] { return mpi.form<Count>().Reduce_scatter(send, receive, counts, type, op, comm); });
}

}  // namespace

template <typename Count>
void offer_reductions(Collectives<Count>& form) {
  form.Allreduce = allreduce;
  form.Reduce = reduce;
  form.Reduce_scatter = reduce_scatter;
  form.Reduce_scatter_block = reduce_scatter_block;
}

template void offer_reductions(Collectives<int>&);
#if MPI_VERSION >= 4
template void offer_reductions(Collectives<MPI_Count>&);
#endif

}  // namespace ringfold::detail::dropin
