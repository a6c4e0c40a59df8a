// It needs only the standard library and headers, so bindings can compile it on its own.

#include "ringfold/train/sampler.hpp"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "crc64.hpp"
#include "ringfold/error.hpp"

namespace ringfold::train {
namespace {

using Indices = std::vector<std::uint64_t>;

// More than any machine can hold, and few enough that sums of counts cannot wrap.
constexpr std::uint64_t kMostExamples = std::uint64_t{1} << 48;

[[noreturn]] void refuse(const std::string& message) {
  throw Error(ErrorCode::invalid_argument, message);
}

[[noreturn]] void run_out_of_memory(std::uint64_t examples) {
  throw Error(ErrorCode::out_of_memory,
              "there is no memory for the order of " + std::to_string(examples) + " examples");
}

void validate(const SamplerOptions& options) {
  const std::string examples = std::to_string(options.examples);
  const std::string batch = std::to_string(options.batch);
  if (options.examples == 0 || options.examples > kMostExamples) {
    refuse("a sampler needs 1 to 2^48 examples, not " + examples);
  }
  if (options.batch == 0 || options.batch > kMostExamples) {
    refuse("a sampler needs a batch of 1 to 2^48 examples, not " + batch);
  }
  if (options.remainder > Remainder::drop) refuse("the sampler's remainder is not a Remainder");
  if (options.remainder == Remainder::drop && options.examples < options.batch) {
    refuse("dropping the remainder leaves no batch of " + batch + " in " + examples + " examples");
  }
  if (options.groups.empty()) return;
  if (options.groups.size() != options.examples) {
    refuse("the sampler has " + std::to_string(options.groups.size()) + " group labels for " +
           examples + " examples");
  }
  if (options.remainder != Remainder::keep) refuse("groups can be neither padded nor dropped");
}

// SplitMix64 (Steele, Lea and Flood, 2014). The standard fixes neither its shuffle nor its
// distributions, and the order must be the same everywhere.
class Random {
 public:
  Random(std::uint64_t seed, std::uint64_t epoch) : state_(seed) {
    state_ = next() ^ epoch;
    state_ = next();
  }

  std::uint64_t below(std::uint64_t bound) {
    const std::uint64_t surplus = -bound % bound;
    for (;;) {
      if (const std::uint64_t number = next(); number >= surplus) return number % bound;
    }
  }

 private:
  std::uint64_t next() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }

  std::uint64_t state_;
};

Indices permutation(std::uint64_t count, const SamplerOptions& options, std::uint64_t epoch) {
  Indices order(count);
  std::iota(order.begin(), order.end(), std::uint64_t{0});
  Random random(options.seed, epoch);
  for (std::uint64_t left = options.shuffle ? count : 0; left > 1; --left) {
    std::swap(order[left - 1], order[random.below(left)]);
  }
  return order;
}

// Group g is members[starts[g]] up to members[starts[g + 1]], in the order of the labels.
struct Groups {
  explicit Groups(const Indices& labels) : members(labels.size()) {
    std::iota(members.begin(), members.end(), std::uint64_t{0});
    std::sort(members.begin(), members.end(), [&](std::uint64_t a, std::uint64_t b) {
      return std::pair(labels[a], a) < std::pair(labels[b], b);
    });
    for (std::size_t i = 0; i < members.size(); ++i) {
      if (i == 0 || labels[members[i]] != labels[members[i - 1]]) starts.push_back(i);
    }
    starts.push_back(members.size());
  }

  Indices members;
  Indices starts;
};

}  // namespace

std::span<const std::uint64_t> Batch::share(int part, int parts) const {
  if (part < 0 || part >= parts) {
    refuse("there is no share " + std::to_string(part) + " of " + std::to_string(parts));
  }
  // A cut depends only on the fraction index / parts, which is why shares nest.
  const auto cut = [&](std::size_t index) {
    const std::size_t count = examples.size();
    const std::size_t even = count / parts * index + count % parts * index / parts;
    if (group_starts.empty()) return even;
    const auto start = std::lower_bound(group_starts.begin(), group_starts.end(), even);
    return start == group_starts.end() ? count : std::min(*start, count);
  };
  const std::size_t first = cut(part);
  return std::span(examples).subspan(first, cut(part + 1) - first);
}

Sampler::Sampler(SamplerOptions options) : options_(std::move(options)) {
  validate(options_);
  detail::Crc64 crc;
  crc.add_number(options_.examples).add_number(options_.batch).add_number(options_.seed);
  crc.add_number(options_.shuffle).add_number(static_cast<std::uint64_t>(options_.remainder));
  for (const std::uint64_t label : options_.groups) crc.add_number(label);
  fingerprint_ = crc.value();
  epoch_ = arrange(0);
}

Sampler::Epoch Sampler::arrange(std::uint64_t number) const try {
  const std::uint64_t examples = options_.examples;
  const std::uint64_t batch = options_.batch;
  Epoch epoch;
  if (options_.groups.empty()) {
    epoch.order = permutation(examples, options_, number);
    const std::uint64_t end =
        examples - (options_.remainder == Remainder::drop ? examples % batch : 0);
    for (std::uint64_t first = 0; first < end; first += batch) epoch.batch_starts.push_back(first);
    epoch.batch_starts.push_back(end);
    return epoch;
  }
  const Groups groups(options_.groups);
  epoch.order.reserve(examples);
  for (const std::uint64_t group : permutation(groups.starts.size() - 1, options_, number)) {
    const std::uint64_t* first = groups.members.data() + groups.starts[group];
    const std::uint64_t size = groups.starts[group + 1] - groups.starts[group];
    if (epoch.order.empty() || epoch.order.size() + size > epoch.batch_starts.back() + batch) {
      epoch.batch_starts.push_back(epoch.order.size());
    }
    epoch.order.insert(epoch.order.end(), first, first + size);
  }
  epoch.batch_starts.push_back(examples);
  return epoch;
} catch (const std::bad_alloc&) {
  run_out_of_memory(options_.examples);
}

void Sampler::seek(Position position) {
  const bool same_epoch = position.epoch == position_.epoch;
  Epoch other = same_epoch ? Epoch() : arrange(position.epoch);
  const std::uint64_t batches = (same_epoch ? epoch_ : other).batch_starts.size() - 1;
  if (position.batch >= batches) {
    refuse("epoch " + std::to_string(position.epoch) + " has " + std::to_string(batches) +
           " batches, so no batch " + std::to_string(position.batch));
  }
  if (!same_epoch) epoch_ = std::move(other);
  position_ = position;
}

Batch Sampler::peek() const try {
  const Indices& order = epoch_.order;
  const std::uint64_t end = epoch_.batch_starts[position_.batch + 1];
  Batch batch{.position = position_,
              .examples = {order.data() + epoch_.batch_starts[position_.batch], order.data() + end},
              .ends_epoch = position_.batch + 1 == batches_in_epoch()};
  if (const Indices& labels = options_.groups; !labels.empty()) {
    for (std::size_t i = 0; i < batch.examples.size(); ++i) {
      if (i == 0 || labels[batch.examples[i]] != labels[batch.examples[i - 1]]) {
        batch.group_starts.push_back(i);
      }
    }
  }
  if (batch.ends_epoch) batch.dropped = order.size() - end;
  if (options_.remainder == Remainder::pad) {
    batch.padded = options_.batch - batch.examples.size();
    batch.examples.reserve(options_.batch);
    for (std::size_t i = 0; i < batch.padded; ++i)
      batch.examples.push_back(order[i % order.size()]);
  }
  return batch;
} catch (const std::bad_alloc&) {
  run_out_of_memory(options_.batch);
}

Batch Sampler::next() {
  Batch batch = peek();
  seek(batch.ends_epoch ? Position{position_.epoch + 1, 0}
                        : Position{position_.epoch, position_.batch + 1});
  return batch;
}

}  // namespace ringfold::train
