#include "exchange.hpp"

#include <algorithm>

#include "errors.hpp"

namespace ringfold::train::detail {
namespace {

constexpr std::size_t kCacheLine = 64;

DataType wire_type_of(const TrainerOptions& options) {
  switch (options.compression) {
    case Compression::none: return plain_wire_type(options);
    case Compression::float16: return DataType::float16;
    case Compression::bfloat16: return DataType::bfloat16;
    default: return DataType::float32;
  }
}

}  // namespace

DataType plain_wire_type(const TrainerOptions& options) {
  // A rank's partial sum depends on the number of ranks, so rounding it would too.
  return options.reproducible ? DataType::float32 : options.gradient_type;
}

Exchange::Exchange(Context context, Team& team, const Layout& layout, const TrainerOptions& options,
                   Meter& meter)
    : context_(std::move(context)),
      team_(team),
      layout_(layout),
      options_(options),
      meter_(meter),
      compressor_(options, layout),
      wire_type_(wire_type_of(options)),
      has_narrow_(wire_type_ != DataType::float32 || options.gradient_type != DataType::float32),
      memory_(layout.buckets().size()) {
  const std::vector<Bucket>& buckets = layout.buckets();
  if (pooled()) {
    std::size_t largest = 0;
    for (const Bucket& bucket : buckets) {
      shards_.emplace_back(bucket.owned.count);
      largest = std::max(largest, bucket.elements.count);
    }
    // One is filled while the other is reduced.
    while (spares_.size() < std::min<std::size_t>(buckets.size(), 2)) {
      allocations_.push_back(context_.allocate(room_bytes(largest)));
      spares_.push_back(static_cast<std::byte*>(allocations_.back().data()));
    }
    borrowed_.resize(buckets.size());
    return;
  }
  std::size_t total = 0;
  for (const Bucket& bucket : buckets) total += room_bytes(bucket.elements.count);
  auto* next = static_cast<std::byte*>(allocations_.emplace_back(context_.allocate(total)).data());
  for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
    memory_[bucket] = next;
    next += room_bytes(buckets[bucket].elements.count);
  }
}

std::size_t Exchange::room_bytes(std::size_t elements) const {
  const std::size_t bytes = 4 * (elements + compressor_.packet_words(elements) * team_.size) +
                            (has_narrow_ ? 2 * elements : 0);
  return (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
}

std::byte* Exchange::find_memory(std::size_t bucket) {
  while (spares_.empty() && !in_flight_.empty()) collect_oldest();
  if (!spares_.empty()) {
    std::byte* const spare = spares_.back();
    spares_.pop_back();
    return spare;
  }
  // The model has more than two buckets open at once.
  const std::size_t bytes = room_bytes(layout_.buckets()[bucket].elements.count);
  allocating([&] { borrowed_[bucket].resize(bytes); });
  borrowed_bytes_ += bytes;
  most_borrowed_bytes_ = std::max(most_borrowed_bytes_, borrowed_bytes_);
  return borrowed_[bucket].data();
}

void Exchange::release_memory(std::size_t bucket) {
  if (borrowed_[bucket].empty()) spares_.push_back(memory_[bucket]);
  borrowed_bytes_ -= std::exchange(borrowed_[bucket], {}).size();
  memory_[bucket] = nullptr;
}

Exchange::Room Exchange::room(std::size_t bucket) {
  if (memory_[bucket] == nullptr) memory_[bucket] = find_memory(bucket);
  const std::size_t count = layout_.buckets()[bucket].elements.count;
  const Floats sums(reinterpret_cast<float*>(memory_[bucket]), count);
  const Packet packets(reinterpret_cast<std::uint32_t*>(sums.data() + count),
                       compressor_.packet_words(count) * team_.size);
  return {sums, reinterpret_cast<std::uint16_t*>(packets.data() + packets.size()), packets};
}

Floats Exchange::sums(std::size_t parameter) {
  const std::size_t bucket = layout_.bucket_of(parameter);
  const auto [first, count] = layout_.range_of(parameter);
  return room(bucket).sums.subspan(first - layout_.buckets()[bucket].elements.first, count);
}

Buffer Exchange::narrow_room(std::size_t parameter, DataType type) {
  const std::size_t bucket = layout_.bucket_of(parameter);
  const auto [first, count] = layout_.range_of(parameter);
  return {room(bucket).narrow + (first - layout_.buckets()[bucket].elements.first), count, type};
}

void Exchange::begin_round(bool first) {
  first_round_ = first;
  collected_ = 0;
}

void Exchange::start(std::size_t bucket) { call(bucket, &in_flight_.emplace_back()); }

void Exchange::finish_round() {
  while (!in_flight_.empty()) collect_oldest();
  const std::size_t last = layout_.buckets().size() - 1;
  collect(last, call(last, nullptr));
}

void Exchange::compress_round(float unit) {
  unit_ = unit;
  begin_round(true);
  for (std::size_t bucket = 0; bucket + 1 < layout_.buckets().size(); ++bucket) start(bucket);
  finish_round();
}

int Exchange::poll() {
  while (!in_flight_.empty() && in_flight_.front().test()) collect_oldest();
  return static_cast<int>(collected_);
}

// Starts the bucket's call in `request`, or without one, runs it.
CallReport Exchange::call(std::size_t index, Request* request) {
  const Bucket& bucket = layout_.buckets()[index];
  const Room held = room(index);
  Communicator& group = team_.group;
  const auto issue = [&](const auto& blocking, const auto& non_blocking) {
    if (request == nullptr) return meter_.wait(blocking);
    *request = non_blocking();
    return CallReport();
  };

  if (!held.packets.empty()) {
    const std::size_t words = held.packets.size() / team_.size;
    const Packet own = held.packets.subspan(words * team_.rank, words);
    compressor_.pack(bucket.elements, unit_, held.sums, own);
    return issue([&] { return group.all_gather(own, held.packets); },
                 [&] { return group.all_gather_async(own, held.packets); });
  }

  Buffer wire = held.sums;
  if (wire_type_ != DataType::float32) {
    wire = {held.narrow, held.sums.size(), wire_type_};
    if (options_.compression == Compression::none) {
      narrow(held.sums, wire);
    } else {
      compressor_.round(bucket.elements, unit_, held.sums, wire);
    }
  }
  // These two algorithms add the ranks in the tree order, whatever the size and the layout.
  if (options_.sharding == Sharding::none) {
    const CallOptions how{.algorithm = options_.reproducible ? "two_shot" : ""};
    return issue([&] { return group.all_reduce(wire, Op::sum, how); },
                 [&] { return group.all_reduce_async(wire, Op::sum, how); });
  }
  const CallOptions how{.algorithm = options_.reproducible ? "direct" : ""};
  const Buffer own = slice(wire, bucket.owned.first - bucket.elements.first, bucket.owned.count);
  return issue(
      [&] { return group.reduce_scatter_v(wire, own, bucket.shares, Op::sum, how); },
      [&] { return group.reduce_scatter_v_async(wire, own, bucket.shares, Op::sum, how); });
}

void Exchange::collect_oldest() {
  const CallReport report = meter_.wait([&] { return in_flight_.front().wait(); });
  in_flight_.pop_front();
  collect(collected_, report);
}

void Exchange::collect(std::size_t index, const CallReport& report) {
  const Bucket& bucket = layout_.buckets()[index];
  const std::size_t count = bucket.elements.count;
  const std::size_t element_bytes = size_of(plain_wire_type(options_));
  meter_.count(report, {.bytes = count * element_bytes,
                        .share_bytes = (count + team_.size - 1) / team_.size * element_bytes,
                        .phases = options_.sharding == Sharding::none ? 2 : 1,
                        .compressed = options_.compression != Compression::none});

  const Room done = room(index);
  const std::size_t skipped = bucket.owned.first - bucket.elements.first;
  const Floats owned = done.sums.subspan(skipped, bucket.owned.count);
  if (!done.packets.empty()) {
    std::ranges::fill(done.sums, 0.0F);
    const std::size_t words = done.packets.size() / team_.size;
    for (int rank = 0; rank < team_.size; ++rank) {
      compressor_.unpack(done.packets.subspan(words * rank, words), done.sums);
    }
  } else if (wire_type_ != DataType::float32) {
    widen({done.narrow + skipped, owned.size(), wire_type_}, owned);
  }
  if (pooled()) {
    if (first_round_) {
      std::ranges::copy(owned, shards_[index].begin());
    } else {
      add(owned, shards_[index]);
    }
    release_memory(index);
  }
  ++collected_;
}

ConstFloats Exchange::result(std::size_t parameter) const {
  const std::size_t index = layout_.bucket_of(parameter);
  const Bucket& bucket = layout_.buckets()[index];
  const auto [first, count] = layout_.piece_of(parameter);
  if (count == 0) return {};
  if (pooled()) return {shards_[index].data() + (first - bucket.owned.first), count};
  return {reinterpret_cast<const float*>(memory_[index]) + (first - bucket.elements.first), count};
}

std::size_t Exchange::bytes() const {
  std::size_t total = compressor_.bytes() + most_borrowed_bytes_;
  for (const Allocation& allocation : allocations_) total += allocation.size();
  for (const std::vector<float>& shard : shards_) total += shard.size() * sizeof(float);
  return total;
}

}  // namespace ringfold::train::detail
