// The latency-and-bandwidth model by which algorithms are chosen, and times are predicted.
#pragma once

#include <cstddef>

namespace ringfold::detail {

// Ranks are taken to be numbered host by host.
struct Placement {
  int ranks = 1;
  int hosts = 1;
  // On the fullest host.
  int ranks_per_host = 1;
  // On the emptiest.
  int fewest_per_host = ranks_per_host;
};

// What a call asks of its busiest rank and host.
struct Work {
  // Messages on the longest chain, each of which waits for the one before, and how many of those
  // go between hosts.
  double depth = 0;
  double crossings = 0;
  // Sent or received, whichever is more, for each slice.
  double messages = 0;
  // Those among them that stay within the host, in a call that also crosses the network.
  double local_messages = 0;
  double sent_bytes = 0;
  // Blocks among those that are further copies of one message, which mapped memory need not make.
  double shared_copies = 0;
  // Where that is more than is sent, as at the root of a gather.
  double received_bytes = 0;
  // Through a host's link, in the busier direction.
  double host_bytes = 0;
  // Summed over the sources of all reductions.
  double reduced_bytes = 0;
  // The largest block, and the plan's longest run: they set the number of slices.
  double block_bytes = 0;
  int longest_run = 1;
  // Peers that it exchanges slices with at once.
  int fan = 1;
  // Hops at which a slice has to arrive whole before it goes on, while the sender is free to start
  // the next. Zero where all ranks move in step.
  double relays = 0;
  // It has its host to itself, so the network's speed alone limits what it sends.
  bool alone = false;
};

// All in seconds.
struct LinkCosts {
  double latency = 0;
  double per_message = 0;
  double per_byte = 0;
};

struct Machine {
  // Between two ranks of a host, and a host's link to the others, which its ranks share.
  LinkCosts local;
  LinkCosts network;
  double per_reduced_byte = 0;
  // The most that goes in one message.
  std::size_t message_bytes = 0;
  // The ranks of a host share memory.
  bool mapped = true;
};

// The figures that `auto` goes by: shared memory or loopback, and 10 Gbit/s Ethernet.
Machine typical_machine(int hosts, bool mapped);

// How much of each block goes in one message: a power of two.
std::size_t slice_bytes(std::size_t message_bytes, int longest_run, int fan);

double predicted_seconds(const Work& work, const Machine& machine);

// The rounds in which a count halves, rounding up, to 1.
int ceil_log2(int count);

}  // namespace ringfold::detail
