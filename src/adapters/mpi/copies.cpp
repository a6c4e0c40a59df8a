// The collectives that only copy. Ranks agree on nothing but the bytes, so all valid ones are
// taken.
#include "adapters/mpi/dispatch.hpp"
#include "adapters/mpi/layout.hpp"

namespace ringfold::detail::dropin {
namespace {

// A buffer argument with its count and datatype.
struct Side {
  bool in_place() const { return buffer == MPI_IN_PLACE; }
  bool is_valid() const {
    return !in_place() && count >= 0 && type != mpi.no_type && type != MPI_Datatype{};
  }

  const void* buffer;
  MPI_Count count;
  MPI_Datatype type;
};

Reason judge(const Side& send, const Side& receive) {
  return (send.in_place() || send.is_valid()) && receive.is_valid() ? Reason::none
                                                                    : Reason::invalid;
}

Buffer bytes_of(const Run& run) { return {run.data(), run.bytes(), DataType::uint8}; }

[[noreturn, gnu::cold]] void refuse_sizes(std::size_t sent, std::size_t received) {
  throw Failure(MPI_ERR_TRUNCATE, "this rank sends " + std::to_string(sent) +
                                      " bytes to each rank, but receives " +
                                      std::to_string(received) + " from each");
}

void gather_shares(Team& team, const Side& send, const Side& receive) {
  const auto count = static_cast<std::size_t>(receive.count);
  const Run output(receive.buffer, count * team.size, receive.type, team.handle);
  const auto gather = [&](const void* input, std::size_t bytes) {
    team.group.all_gather({input, bytes, DataType::uint8}, bytes_of(output), kPlainCall);
  };
  if (send.in_place()) {
    const std::size_t share = output.bytes() / team.size;
    output.pack(count * team.rank, count);
    gather(output.data() + share * team.rank, share);
  } else {
    const Run input(send.buffer, send.count, send.type, team.handle);
    if (input.bytes() * team.size != output.bytes()) {
      refuse_sizes(input.bytes(), output.bytes() / team.size);
    }
    input.pack();
    Scratch copy;
    gather(copy.apart(input.data(), input.bytes(), output.data(), output.bytes()), input.bytes());
  }
  output.unpack();
}

void exchange_shares(Team& team, const Side& send, const Side& receive) {
  const auto ranks = static_cast<std::size_t>(team.size);
  const Run output(receive.buffer, receive.count * ranks, receive.type, team.handle);
  const auto exchange = [&](const void* input) {
    team.group.all_to_all({input, output.bytes(), DataType::uint8}, bytes_of(output), kPlainCall);
  };
  if (send.in_place()) {
    output.pack();
    exchange(output.data());
  } else {
    const Run input(send.buffer, send.count * ranks, send.type, team.handle);
    if (input.bytes() != output.bytes())
      refuse_sizes(input.bytes() / ranks, output.bytes() / ranks);
    input.pack();
    Scratch copy;
    exchange(copy.apart(input.data(), input.bytes(), output.data(), output.bytes()));
  }
  output.unpack();
}

template <typename Count>
int bcast(void* buffer, Count count, MPI_Datatype type, int root, MPI_Comm comm) {
  return dispatch(
      Call::bcast, comm,
      [&](const Team& team) {
        const bool valid = Side{buffer, count, type}.is_valid() && root >= 0 && root < team.size;
        return valid ? Reason::none : Reason::invalid;
      },
      [&](const Team& team, Communicator& group) {
        const Run run(buffer, count, type, comm);
        if (team.rank == root) run.pack();
        group.broadcast(bytes_of(run), root, kPlainCall);
        if (team.rank != root) run.unpack();
      },
      [&] { return mpi.form<Count>().Bcast(buffer, count, type, root, comm); });
}

// MPI_Allgather and MPI_Alltoall have the same arguments.
template <Call kCall, typename Count>
int among_all(const void* send_buffer, Count send_count, MPI_Datatype send_type,
              void* receive_buffer, Count receive_count, MPI_Datatype receive_type, MPI_Comm comm) {
  constexpr bool kGathers = kCall == Call::allgather;
  const Side send{send_buffer, send_count, send_type};
  const Side receive{receive_buffer, receive_count, receive_type};
  return dispatch(
      kCall, comm, [&](const Team&) { return judge(send, receive); },
      [&](Team& team, Communicator&) {
        (kGathers ? gather_shares : exchange_shares)(team, send, receive);
      },
      [&] {
        const Collectives<Count>& form = mpi.form<Count>();
        return (kGathers ? form.Allgather : form.Alltoall)(
            send_buffer, send_count, send_type, receive_buffer, receive_count, receive_type, comm);
      });
}

}  // namespace

int barrier(MPI_Comm comm) {
  return dispatch(
      Call::barrier, comm, [](const Team&) { return Reason::none; },
      [](const Team&, Communicator& group) { group.barrier(kPlainCall); },
      [&] { return mpi.Barrier(comm); });
}

template <typename Count>
void offer_copies(Collectives<Count>& form) {
  form.Bcast = bcast;
  form.Allgather = among_all<Call::allgather>;
  form.Alltoall = among_all<Call::alltoall>;
}

template void offer_copies(Collectives<int>&);
#if MPI_VERSION >= 4
template void offer_copies(Collectives<MPI_Count>&);
#endif

}  // namespace ringfold::detail::dropin
