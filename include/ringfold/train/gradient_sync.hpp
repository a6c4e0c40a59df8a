#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "ringfold/communicator.hpp"
#include "ringfold/export.h"
#include "ringfold/train/options.hpp"

namespace ringfold::train {

struct GradientSyncOptions {
  Combine combine = Combine::average;
  // Not 0. A bucket takes whole gradients while they fit, and at least one.
  std::size_t bucket_bytes = kDefaultBucketBytes;
  // With a stream, the gradients are device memory and the group has had prepare_device(). Each
  // bucket is enqueued on it, so a gradient need only be written by the time the stream gets there.
  // To overlap with the backward pass, give a second stream and have it wait for each gradient.
  std::optional<Stream> stream;
};

// Buckets alone, for a program that has its own optimizer, on the host or on a device. Gradients
// are reduced in place, as they stand: the program clears them, and accumulates in them. Use it
// from one thread at a time. All ranks give the same counts, type and options. A call out of the
// order begin(), ready(), finish() throws ErrorCode::invalid_argument on this rank alone.
class RINGFOLD_API GradientSync {
 public:
  // `gradients` holds gradients of these counts side by side, in the order of the forward pass. It
  // has a floating-point type, and outlives this object. Not collective. Throws
  // ErrorCode::invalid_argument unless the counts add up to its size, which is not 0.
  GradientSync(Communicator group, const Buffer& gradients, Counts counts,
               const GradientSyncOptions& options = {});
  // A moved-from object may only be destroyed or assigned to.
  GradientSync(GradientSync&& other) noexcept;
  GradientSync& operator=(GradientSync&& other) noexcept;
  // Between begin() and finish() this aborts the group, so that no rank waits. So does assignment.
  ~GradientSync();

  // Collective, on the host. Starts a step in which this rank's gradients are sums over examples of
  // this total weight, and returns the weight of all ranks. If that is 0, an average is 0. A weight
  // that is negative or not finite throws on all ranks.
  double begin(double weight);

  // Says, once a step, that a gradient is final. It is not the caller's again until finish().
  // Gradients are numbered as the counts are. It does not wait, but may start buckets.
  void ready(std::size_t gradient);

  // Collective. Takes all other gradients as ready. On the host it waits for the result. On a
  // device the result is there once the stream has passed this point and the group's check() has
  // not thrown.
  void finish();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ringfold::train
