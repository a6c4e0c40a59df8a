// The latency-and-bandwidth model by which algorithms are compared.
#pragma once

namespace ringfold::detail {

// What a call asks of its busiest rank.
struct Work {
  // Messages on the longest chain, each of which waits for the one before.
  double depth = 0;
  double messages = 0;
  double sent_bytes = 0;
  // Summed over the sources of all reductions.
  double reduced_bytes = 0;
};

// All in seconds.
struct Costs {
  double latency = 0;
  double per_message = 0;
  double per_sent_byte = 0;
  double per_reduced_byte = 0;

  double of(const Work& work) const {
    return work.depth * latency + work.messages * per_message + work.sent_bytes * per_sent_byte +
           work.reduced_bytes * per_reduced_byte;
  }
};

}  // namespace ringfold::detail
