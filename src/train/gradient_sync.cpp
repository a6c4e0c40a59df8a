#include "ringfold/train/gradient_sync.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "errors.hpp"
#include "kernels.hpp"
#include "layout.hpp"

namespace ringfold::train {

using detail::require;

class [[gnu::visibility("hidden")]] GradientSync::Impl {
 public:
  Impl(Communicator group, const Buffer& gradients, Counts counts,
       const GradientSyncOptions& options)
      : group_(std::move(group)),
        gradients_(gradients),
        options_(options),
        layout_(counts, options.bucket_bytes / gradients.element_bytes),
        order_(layout_),
        weights_(group_.size()) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    if (in_step_) group_.abort("a GradientSync was destroyed between begin() and finish()");
  }

  double begin(double weight) {
    require(!in_step_, "begin() was called again before finish()");
    group_.all_gather(std::span(&weight, 1), weights_);
    for (std::size_t rank = 0; rank < weights_.size(); ++rank) {
      require(std::isfinite(weights_[rank]) && weights_[rank] >= 0,
              "rank {} of the group has a weight of {}, which must be finite, and 0 or more", rank,
              weights_[rank]);
    }
    const double total = std::accumulate(weights_.begin(), weights_.end(), 0.0);
    reduction_ = options_.combine == Combine::sum ? Reduction(Op::sum)
                                                  : premultiplied_sum(total > 0 ? 1 / total : 0);
    order_.restart();
    in_step_ = true;
    return total;
  }

  void ready(std::size_t gradient) {
    require(in_step_, "ready() was called before begin()");
    order_.mark(gradient);
    while (const auto bucket = order_.release()) {
      if (options_.stream) {
        reduce(*bucket);
      } else {
        requests_.push_back(group_.all_reduce_async(memory_of(*bucket), reduction_));
      }
    }
  }

  void finish() {
    require(in_step_, "finish() was called before begin()");
    for (std::size_t gradient = layout_.parameters(); gradient-- > 0;) {
      if (!order_.is_marked(gradient)) ready(gradient);
    }
    in_step_ = false;
    std::vector<Request> requests = std::exchange(requests_, {});
    wait_all(requests);
    reduce(layout_.buckets().size() - 1);
  }

 private:
  Buffer memory_of(std::size_t bucket) const {
    const auto [first, count] = layout_.buckets()[bucket].elements;
    return detail::slice(gradients_, first, count);
  }

  void reduce(std::size_t bucket) {
    group_.all_reduce(memory_of(bucket), reduction_, {.stream = options_.stream});
  }

  Communicator group_;
  const Buffer gradients_;
  const GradientSyncOptions options_;
  const detail::Layout layout_;
  detail::ReadyOrder order_;
  std::vector<double> weights_;
  Reduction reduction_;
  bool in_step_ = false;
  std::vector<Request> requests_;
};

GradientSync::GradientSync(Communicator group, const Buffer& gradients, Counts counts,
                           const GradientSyncOptions& options) {
  require(is_floating(gradients.type) && gradients.element_bytes == size_of(gradients.type),
          "gradients must have a floating-point type, not {}", to_string(gradients.type));
  require(gradients.data != nullptr && gradients.count > 0, "there are no gradients");
  std::size_t left = gradients.count;
  for (const std::size_t count : counts) {
    require(count <= left, "the counts exceed the buffer's {} elements", gradients.count);
    left -= count;
  }
  require(left == 0, "the counts cover {} of the buffer's {} elements", gradients.count - left,
          gradients.count);
  require(options.combine <= Combine::sum, "combine is not a Combine");
  require(options.bucket_bytes > 0, "bucket_bytes must not be 0");
  impl_ = std::make_unique<Impl>(std::move(group), gradients, counts, options);
}

GradientSync::GradientSync(GradientSync&& other) noexcept = default;
GradientSync& GradientSync::operator=(GradientSync&& other) noexcept = default;
GradientSync::~GradientSync() = default;

double GradientSync::begin(double weight) { return impl_->begin(weight); }
void GradientSync::ready(std::size_t gradient) { impl_->ready(gradient); }
void GradientSync::finish() { impl_->finish(); }

}  // namespace ringfold::train
