#include "bench/collectives.hpp"

namespace ringfold::cli {
namespace {

CallReport shift_along_ring(Communicator& on, const Call& c) {
  const int rank = on.rank();
  const int ranks = on.size();
  const Outgoing send{c.input, (rank + 1) % ranks};
  const Incoming receive{c.output, (rank + ranks - 1) % ranks};
  return on.exchange({&send, 1}, {&receive, 1}, c.options);
}

constexpr Collective kCollectives[] = {
    {"all_reduce", Flow::whole, kReduces,
     [](Communicator& on, const Call& c) {
       return on.all_reduce(c.input, c.output, c.op, c.options);
     }},
    {"reduce", Flow::whole, kReduces | kToRoot,
     [](Communicator& on, const Call& c) {
       return on.reduce(c.input, c.output, c.op, c.root, c.options);
     }},
    {"broadcast", Flow::whole, kFromRoot,
     [](Communicator& on, const Call& c) {
       return on.broadcast(c.input, c.output, c.root, c.options);
     }},
    {"reduce_scatter", Flow::scatters, kReduces,
     [](Communicator& on, const Call& c) {
       return on.reduce_scatter(c.input, c.output, c.op, c.options);
     }},
    {"reduce_scatter_v", Flow::scatters, kReduces | kUneven,
     [](Communicator& on, const Call& c) {
       return on.reduce_scatter_v(c.input, c.output, c.counts, c.op, c.options);
     }},
    {"all_gather", Flow::gathers, kCopies,
     [](Communicator& on, const Call& c) { return on.all_gather(c.input, c.output, c.options); }},
    {"all_gather_v", Flow::gathers, kUneven,
     [](Communicator& on, const Call& c) {
       return on.all_gather_v(c.input, c.output, c.counts, c.options);
     }},
    {"gather", Flow::gathers, kToRoot,
     [](Communicator& on, const Call& c) {
       return on.gather(c.input, c.output, c.root, c.options);
     }},
    {"gather_v", Flow::gathers, kToRoot | kUneven,
     [](Communicator& on, const Call& c) {
       return on.gather_v(c.input, c.output, c.counts, c.root, c.options);
     }},
    {"scatter", Flow::scatters, kFromRoot,
     [](Communicator& on, const Call& c) {
       return on.scatter(c.input, c.output, c.root, c.options);
     }},
    {"scatter_v", Flow::scatters, kFromRoot | kUneven,
     [](Communicator& on, const Call& c) {
       return on.scatter_v(c.input, c.output, c.counts, c.root, c.options);
     }},
    {"all_to_all", Flow::exchanges, kCopies,
     [](Communicator& on, const Call& c) { return on.all_to_all(c.input, c.output, c.options); }},
    {"all_to_all_v", Flow::exchanges, kUneven,
     [](Communicator& on, const Call& c) {
       return on.all_to_all_v(c.input, c.output, c.counts, c.counts, c.options);
     }},
    {"barrier", Flow::none, kCopies,
     [](Communicator& on, const Call& c) { return on.barrier(c.options); }},
    {"sendrecv", Flow::shift, kCopies, shift_along_ring},
};

}  // namespace

std::span<const Collective> collectives() { return kCollectives; }

}  // namespace ringfold::cli
