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
  std::size_t bucket_bytes = kDefaultBucketBytes;
  // With a stream, the gradients are device memory and the group has had prepare_device(). Each
  // bucket is enqueued on it, so a gradient need only be written by the time the stream gets there.
  // To overlap with the backward pass, give a second stream and have it wait for each gradient.
  std::optional<Stream> stream;
};

// Buckets alone, for a program that has its own optimizer, on the host or on a device. Gradients
// are reduced in place, as they stand: the program clears them, and accumulates in them. Use it
// from one thread at a time. All ranks give the same counts, type and options.
class RINGFOLD_API GradientSync {
 public:
  // `gradients` holds gradients of these counts side by side, in the order of the forward pass. It
  // has a floating-point type, and outlives this object. Not collective.
  GradientSync(Communicator group, const Buffer& gradients, Counts counts,
               const GradientSyncOptions& options = {});
  GradientSync(GradientSync&& other) noexcept;
  GradientSync& operator=(GradientSync&& other) noexcept;
  // Between begin() and finish() this aborts the group, so that no rank waits. So does assignment.
  ~GradientSync();

  // Collective, on the host. Starts a step in which this rank's gradients are sums over examples of
  // this total weight, and returns the weight of all ranks. If that is 0, an average is 0. A weight
  // that is negative or not finite throws on all ranks.
  double begin(double weight);

  // Says, once a step, that a gradient is final. It is not the caller's again until finish().
  void ready(std::size_t gradient);

  // Takes all other gradients as ready. On the host it waits for the result. On a device the result
  // is there once the stream has passed this point and the group's check() has not thrown.
  void finish();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ringfold::train
