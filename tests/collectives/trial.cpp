#include "tests/collectives/trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>

#include "tests/support/reference.hpp"

namespace ringfold::test {
namespace {

// Values repeat with a prime period, which a block or slice that is out of place does not fit.
constexpr std::size_t kPeriod = 251;
constexpr std::size_t kGuard = 64;
constexpr int kReduced = -1;

std::uint64_t mix(std::uint64_t seed, std::uint64_t a, std::uint64_t b) {
  std::uint64_t bits = seed + a * 0x9e3779b97f4a7c15 + b * 0xd1b54a32d192ed03;
  for (int round = 0; round < 2; ++round) bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9;
  return bits ^ bits >> 29;
}

int factor_of(const Spec& spec, int rank) {
  return static_cast<int>(mix(~spec.seed, rank, 0) % 7) - 3;
}

// Floats are such that no partial result rounds, so every order gives the same bits.
Bytes values_of(const Spec& spec, int rank) {
  Bytes values(kPeriod * spec.element_bytes);
  if (spec.form.reduces() && is_floating(spec.type)) {
    for (std::size_t i = 0; i < kPeriod; ++i) {
      constexpr double kFactors[] = {1, -1, 2, -2, 0.5};
      const std::uint64_t bits = mix(spec.seed + spec.salt, rank, i);
      set_value(spec.type, values.data(), i,
                spec.op == Op::product ? kFactors[bits % 5] : static_cast<double>(bits % 15) - 7);
    }
    return values;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint64_t bits = mix(spec.seed + spec.salt, rank, i);
    // All false and all true must both turn up, whatever the number of ranks.
    const bool is_false = spec.type == DataType::boolean && (bits >> 8) % 4 < i % 5;
    values[i] = is_false ? std::byte{0} : static_cast<std::byte>(bits);
  }
  return values;
}

void multiply(const Spec& spec, Bytes& values, int factor) {
  for (std::size_t i = 0; i < kPeriod; ++i) {
    if (is_floating(spec.type)) {
      set_value(spec.type, values.data(), i, value_at(spec.type, values.data(), i) * factor);
      continue;
    }
    std::uint64_t bits = 0;
    std::memcpy(&bits, &values[i * spec.element_bytes], spec.element_bytes);
    bits *= static_cast<std::uint64_t>(factor);
    std::memcpy(&values[i * spec.element_bytes], &bits, spec.element_bytes);
  }
}

Bytes reduction_of(const Spec& spec, int ranks) {
  const bool scales = spec.op == Op::premultiplied_sum;
  std::vector<Bytes> inputs(ranks);
  std::vector<const std::byte*> sources;
  for (int rank = 0; rank < ranks; ++rank) {
    inputs[rank] = values_of(spec, rank);
    if (scales) multiply(spec, inputs[rank], factor_of(spec, rank));
    sources.push_back(inputs[rank].data());
  }
  return reference_reduce(spec.type, scales ? Op::sum : spec.op, sources, kPeriod, ranks);
}

void repeat(const Bytes& period, std::size_t from, std::byte* to, std::size_t bytes) {
  from %= period.size();
  for (std::size_t done = 0; done < bytes; from = 0) {
    const std::size_t piece = std::min(period.size() - from, bytes - done);
    std::memcpy(to + done, period.data() + from, piece);
    done += piece;
  }
}

std::size_t sum_before(const std::vector<std::size_t>& counts, int rank) {
  return std::accumulate(counts.begin(), counts.begin() + rank, std::size_t{0});
}

}  // namespace

Spec random_spec(const Form& form, int ranks, Random& random) {
  Spec spec{.form = form, .root = static_cast<int>(random() % ranks), .seed = random()};
  do {
    spec.type = kDataTypes[random() % std::size(kDataTypes)];
    spec.op = random() % 4 == 0 ? Op::premultiplied_sum : kOps[random() % std::size(kOps)];
  } while (!supports(spec.type, spec.op));
  spec.element_bytes = size_of(spec.type);
  if (!form.reduces() && random() % 3 == 0) {
    spec.type = DataType::opaque;
    spec.element_bytes = 3 + 2 * (random() % 20);
  }
  // The largest are several slices for each rank.
  constexpr std::size_t kMostBytes[] = {0,    16,    16,    64,    300,     300,
                                        5000, 20000, 70000, 70000, 300'000, 1'200'000};
  std::size_t most = kMostBytes[random() % std::size(kMostBytes)];
  if (form.kind == Kind::all_reduce || form.kind == Kind::reduce || form.kind == Kind::broadcast) {
    most *= 1 + random() % ranks;
  }
  spec.count = random() % (most / spec.element_bytes + 1);
  return spec;
}

Placing random_placing(Random& random, const Context* context) {
  const auto shift = [&] { return random() % 2 == 0 ? 0 : random() % 64; };
  const auto from = [&] { return random() % 2 == 0 ? context : nullptr; };
  return {random() % 2 == 0, shift(), shift(), from(), from()};
}

void Trial::Block::make(std::size_t bytes, std::size_t shift, const Context* from) {
  expected.resize(kGuard + shift + bytes + kGuard);
  std::memset(expected.data(), 0xa5, expected.size());
  if (from != nullptr) {
    allocated = from->allocate(expected.size());
    start = static_cast<std::byte*>(allocated.data());
  } else {
    ordinary.resize(expected.size());
    start = ordinary.data();
  }
  data = start + kGuard + shift;
}

// A third of the uneven shares are empty. Half the all-to-alls are symmetric, to allow in place.
std::size_t Trial::count_between(int sender, int receiver) const {
  if (!spec_.form.uneven) return spec_.count;
  if (spec_.seed % 2 == 0 && sender > receiver) std::swap(sender, receiver);
  const std::uint64_t bits = mix(spec_.seed, sender + 100, receiver);
  return bits % 3 == 0 ? 0 : (bits >> 8) % (spec_.count + 1);
}

// Sets the counts: one entry for a buffer that is not cut, and none for one that is ignored.
std::vector<Trial::Stretch> Trial::cut() {
  const Kind kind = spec_.form.kind;
  const bool is_root = rank_ == spec_.root;
  std::vector<std::size_t> shares(ranks_);
  for (int rank = 0; rank < ranks_; ++rank) shares[rank] = count_between(rank, rank);
  std::vector<Stretch> stretches;
  if (kind == Kind::all_reduce || kind == Kind::reduce || kind == Kind::broadcast) {
    if (kind != Kind::broadcast || is_root) input_counts_ = {spec_.count};
    if (kind != Kind::reduce || is_root) {
      stretches = {{kind == Kind::broadcast ? spec_.root : kReduced, 0, spec_.count}};
    }
  } else if (kind == Kind::reduce_scatter || kind == Kind::scatter) {
    if (kind != Kind::scatter || is_root) input_counts_ = shares;
    stretches = {
        {kind == Kind::scatter ? spec_.root : kReduced, sum_before(shares, rank_), shares[rank_]}};
  } else if (kind == Kind::all_gather || kind == Kind::gather) {
    input_counts_ = {shares[rank_]};
    for (int rank = 0; rank < ranks_ && (kind != Kind::gather || is_root); ++rank) {
      stretches.push_back({rank, 0, shares[rank]});
    }
  } else if (kind == Kind::all_to_all) {
    for (int rank = 0; rank < ranks_; ++rank) {
      input_counts_.push_back(count_between(rank_, rank));
      std::size_t first = 0;
      for (int before = 0; before < rank_; ++before) first += count_between(rank, before);
      stretches.push_back({rank, first, count_between(rank, rank_)});
    }
  }
  for (const Stretch& stretch : stretches) output_counts_.push_back(stretch.count);
  return stretches;
}

Trial::Trial(Spec spec, const Placing& placing, const Communicator& group)
    : spec_(std::move(spec)),
      placing_(placing),
      group_(group),
      rank_(group.rank()),
      ranks_(group.size()),
      reduction_(spec_.op == Op::premultiplied_sum ? premultiplied_sum(factor_of(spec_, rank_))
                                                   : spec_.op) {
  const std::vector<Stretch> stretches = cut();
  const std::size_t each = spec_.element_bytes;
  const std::size_t inputs = std::reduce(input_counts_.begin(), input_counts_.end());
  const std::size_t outputs = std::reduce(output_counts_.begin(), output_counts_.end());
  placing_.in_place &= !input_counts_.empty() && !output_counts_.empty() &&
                       (spec_.form.kind != Kind::all_to_all || input_counts_ == output_counts_);

  Block& input_block = blocks_[0];
  Block& output_block = blocks_[placing_.in_place ? 0 : 1];
  input_block.make(each * std::max(inputs, placing_.in_place ? outputs : 0), placing.input_shift,
                   placing.input_from);
  if (!placing_.in_place) {
    output_block.make(each * outputs, placing.output_shift, placing.output_from);
  }
  std::byte* input = input_block.data;
  std::byte* output = output_block.data;
  if (placing_.in_place && input_counts_.size() < output_counts_.size()) {
    input += each * sum_before(output_counts_, rank_);
  } else if (placing_.in_place && output_counts_.size() < input_counts_.size()) {
    output += each * sum_before(input_counts_, rank_);
  }
  input_ = {inputs != 0 ? input : nullptr, inputs, spec_.type, spec_.element_bytes};
  output_ = {outputs != 0 ? output : nullptr, outputs, spec_.type, spec_.element_bytes};

  repeat(values_of(spec_, rank_), 0, &input_block.expected[input - input_block.start],
         each * inputs);
  for (Block* block : {&input_block, &output_block}) {
    std::memcpy(block->start, block->expected.data(), block->expected.size());
  }
  std::byte* expected = &output_block.expected[output - output_block.start];
  for (const auto& [source, first, count] : stretches) {
    repeat(source == kReduced ? reduction_of(spec_, ranks_) : values_of(spec_, source),
           each * first, expected, each * count);
    expected += each * count;
  }
}

// The blocking and the non-blocking form of each call take the same arguments.
#define RINGFOLD_CALL(suffix, input, output)                                                     \
  const int root = spec_.root;                                                                   \
  const bool even = !spec_.form.uneven;                                                          \
  switch (spec_.form.kind) {                                                                     \
    case Kind::all_reduce: return group_.all_reduce##suffix(input, output, reduction_, options); \
    case Kind::reduce: return group_.reduce##suffix(input, output, reduction_, root, options);   \
    case Kind::reduce_scatter:                                                                   \
      return even ? group_.reduce_scatter##suffix(input, output, reduction_, options)            \
                  : group_.reduce_scatter_v##suffix(input, output, inputs, reduction_, options); \
    case Kind::broadcast: return group_.broadcast##suffix(input, output, root, options);         \
    case Kind::all_gather:                                                                       \
      return even ? group_.all_gather##suffix(input, output, options)                            \
                  : group_.all_gather_v##suffix(input, output, outputs, options);                \
    case Kind::gather:                                                                           \
      return even ? group_.gather##suffix(input, output, root, options)                          \
                  : group_.gather_v##suffix(input, output, outputs, root, options);              \
    case Kind::scatter:                                                                          \
      return even ? group_.scatter##suffix(input, output, root, options)                         \
                  : group_.scatter_v##suffix(input, output, inputs, root, options);              \
    case Kind::all_to_all:                                                                       \
      return even ? group_.all_to_all##suffix(input, output, options)                            \
                  : group_.all_to_all_v##suffix(input, output, inputs, outputs, options);        \
    default: return group_.barrier##suffix(options);                                             \
  }

CallReport Trial::run() {
  CallReport report;
  try {
    report = call_on({blocks_[0].start, blocks_[1].start}, {});
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", describe(), error.what()), error.culprit());
  }
  check();
  return report;
}

Request Trial::start() {
  // The counts need not outlive the function.
  std::vector<std::size_t> inputs = input_counts_;
  std::vector<std::size_t> outputs = output_counts_;
  const CallOptions options{.algorithm = spec_.algorithm};
  RINGFOLD_CALL(_async, input_, output_)
}

std::array<std::span<std::byte>, 2> Trial::memory() {
  return {{{blocks_[0].start, blocks_[0].expected.size()},
           {blocks_[1].start, blocks_[1].expected.size()}}};
}

CallReport Trial::call_on(const std::array<std::byte*, 2>& copy, const CallOptions& given) {
  const auto moved = [&](auto buffer, int block) {
    if (buffer.data != nullptr) {
      buffer.data =
          copy[block] + (static_cast<const std::byte*>(buffer.data) - blocks_[block].start);
    }
    return buffer;
  };
  const ConstBuffer input = moved(input_, 0);
  const Buffer output = moved(output_, placing_.in_place ? 0 : 1);
  const Counts inputs = input_counts_;
  const Counts outputs = output_counts_;
  CallOptions options = given;
  options.algorithm = spec_.algorithm;
  RINGFOLD_CALL(, input, output)
}

void Trial::check() const {
  for (const Block& block : blocks_) {
    const Bytes& expected = block.expected;
    if (expected.empty() || std::memcmp(expected.data(), block.start, expected.size()) == 0) {
      continue;
    }
    const std::byte* wrong = std::mismatch(expected.begin(), expected.end(), block.start).second;
    throw std::logic_error(fmt::format("{}: byte {} of the {} buffer is wrong", describe(),
                                       wrong - block.data, &block == blocks_ ? "first" : "second"));
  }
}

std::string Trial::describe() const {
  return fmt::format("{}{} by {} on {} ranks, {} {}, {}, root {}, {}, seed {}",
                     spec_.form.collective, spec_.form.uneven ? "_v" : "", spec_.algorithm, ranks_,
                     spec_.count, to_string(spec_.type), to_string(spec_.op), spec_.root,
                     placing_.in_place ? "in place" : "out of place", spec_.seed);
}

}  // namespace ringfold::test
