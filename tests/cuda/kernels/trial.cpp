#include "tests/cuda/kernels/trial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "device/mailbox.hpp"
#include "reduce/reduce.hpp"
#include "tests/cuda/kernels/job_kernel.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reference.hpp"

namespace ringfold::test {
namespace {

namespace device = detail::device;
using Bytes = std::vector<std::byte>;

void run_on_cpu(const Trial& trial, const std::vector<std::byte*>& buffers) {
  if (trial.bytes == 0) return;
  std::vector<const std::byte*> sources(buffers.begin(), buffers.begin() + trial.sources);
  Bytes result(sources[0], sources[0] + trial.bytes);
  if (!trial.only_copies) {
    const detail::KernelSet& set = detail::kernel_sets().front();
    const std::size_t count = trial.bytes / size_of(trial.type);
    Bytes scaled(trial.bytes);
    if (trial.op == Op::premultiplied_sum && trial.scaled_source >= 0) {
      set.find_scale(trial.type)(sources[trial.scaled_source], scaled.data(), count, trial.factor);
      sources[trial.scaled_source] = scaled.data();
    }
    set.find(trial.type, trial.op)(
        {sources.data(), sources.size(), result.data(), nullptr, count, trial.divisor});
  }
  for (const std::size_t to : trial.destinations) std::ranges::copy(result, buffers[to]);
}

// Fails on the first difference. `starts` are the places of the buffers in both.
void compare(const Trial& trial, const Bytes& actual, const Bytes& expected,
             const std::vector<std::size_t>& starts) {
  if (actual == expected) {
    SUCCEED();
    return;
  }
  const auto at = std::ranges::mismatch(actual, expected).in1 - actual.begin();
  const auto buffer = std::upper_bound(starts.begin() + 1, starts.end(), at) - 1;
  FAIL(fmt::format(
      "{} {} of {} bytes, {} sources, offsets {}, destinations {}, divisor {}, source {} times {}, "
      "{} x {} threads: byte {} of the buffer at {} is {:#x}, not {:#x}",
      to_string(trial.type), trial.only_copies ? "copy" : to_string(trial.op), trial.bytes,
      trial.sources, fmt::join(trial.offsets, " "), fmt::join(trial.destinations, " "),
      trial.divisor, trial.scaled_source, trial.factor, trial.blocks, trial.threads,
      at - static_cast<std::ptrdiff_t>(*buffer), *buffer, static_cast<int>(actual[at]),
      static_cast<int>(expected[at])));
}

}  // namespace

void copy_bytes(void* to, const void* from, std::size_t bytes) {
  device::check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copying");
}

void run_on_device(const Trial& trial, const std::vector<std::byte*>& buffers,
                   device::DeviceMemory& pointers) {
  if (!pointers)
    pointers = device::allocate_device(2 * device::kMaxRanks * sizeof(void*), "a job's pointers");
  std::vector<std::byte*> list(buffers.begin(), buffers.begin() + trial.sources);
  for (const std::size_t to : trial.destinations) list.push_back(buffers[to]);
  copy_bytes(pointers.get(), list.data(), list.size() * sizeof(void*));

  const auto* table = reinterpret_cast<std::byte* const*>(pointers.get());
  const device::ReduceJob job = {
      .sources = table,
      .destinations = table + trial.sources,
      .source_count = trial.sources,
      .destination_count = static_cast<std::uint32_t>(trial.destinations.size()),
      .bytes = trial.bytes,
      .only_copies = trial.only_copies,
      .type = trial.type,
      .op = trial.op,
      .divisor = trial.divisor,
      .scaled_source = trial.scaled_source,
      .factor = trial.factor};
  device::check(launch_job(job, trial.blocks, trial.threads, nullptr), "launching a job");
  device::check(cudaStreamSynchronize(nullptr), "running a job");
}

Trial Trials::make(DataType type, Op op, std::uint32_t sources, std::size_t count) {
  Trial trial{.type = type, .op = op, .bytes = count * size_of(type), .sources = sources};

  // All in line, one out of line as a user's buffer among mailboxes is, or anything.
  trial.offsets.resize(sources + 3);
  const std::size_t layout = below(3);
  if (layout == 1) trial.offsets[below(sources + 1)] = below(16);
  if (layout == 2)
    for (std::size_t& offset : trial.offsets) offset = below(16);

  for (std::size_t i = below(3); i < 3; ++i)
    trial.destinations.push_back(below(3) == 0 ? below(sources) : sources + 2 - i);

  // These three are set whatever the operation, since the others must ignore them.
  const std::size_t divisors[] = {1, sources, 1 + below(300), 1 + below(0xffffffff),
                                  1U << below(32)};
  trial.divisor = static_cast<std::uint32_t>(divisors[below(std::size(divisors))]);
  trial.scaled_source = below(5) == 0 ? -1 : static_cast<std::int32_t>(below(sources));
  constexpr double kWholeFactors[] = {0, -1, 3, 257, -0x1p53, 0x1p53 - 1};
  constexpr double kFactors[] = {0.1, -1.0 / 3, 1, -0.0, 1e-40, 1e300};
  trial.factor = (is_floating(type) ? kFactors : kWholeFactors)[below(6)];

  trial.threads = 1 + static_cast<unsigned>(below(5));
  return trial;
}

void Trials::fill_source(const Trial& trial, std::size_t source, std::byte* data) {
  if (trial.fill) return trial.fill(source, data);
  if (trial.only_copies) return;
  const std::size_t count = trial.bytes / size_of(trial.type);
  // Among many sources an extreme value would swallow nearly every result, so only a few have any.
  const bool extreme = below(trial.sources) < 3;
  if (extreme && trial.type != DataType::boolean)
    return fill_extreme(trial.type, data, count, random_());

  const bool is_and = trial.op == Op::product || trial.op == Op::min || trial.op == Op::bit_and;
  for (std::size_t i = 0; i < count; ++i) {
    const double odd = static_cast<double>(random_() >> 12 | 1);
    if (trial.type == DataType::boolean) {
      const bool truth = extreme && below(4) == 0 ? !is_and : is_and;
      data[i] = static_cast<std::byte>(truth ? 1U << below(8) | below(256) * below(2) : 0);
    } else if (!is_floating(trial.type)) {
      set_value(trial.type, data, i, odd);
    } else {
      set_value(trial.type, data, i,
                trial.op == Op::product ? 0.75 + odd * 0x1p-53 : odd * 0x1p-50 - 2);
    }
  }
}

void Trials::run(const Trial& trial) {
  std::vector<std::size_t> starts;
  std::size_t end = 0;
  for (const std::size_t offset : trial.offsets) {
    starts.push_back((end / 16 + 3) * 16 + offset);
    end = starts.back() + trial.bytes;
  }
  Bytes expected((end / 16 + 3) * 16);
  for (std::size_t i = 0; i < expected.size(); i += 8) {
    const std::uint64_t word = random_();
    std::memcpy(&expected[i], &word, 8);
  }
  for (std::size_t i = 0; i < trial.sources; ++i) fill_source(trial, i, &expected[starts[i]]);

  if (arena_bytes_ < expected.size()) {
    arena_bytes_ = 2 * expected.size();
    arena_ = device::allocate_device(arena_bytes_, "a job's buffers");
  }
  const auto buffers_in = [&](std::byte* arena) {
    std::vector<std::byte*> buffers(starts.size());
    std::ranges::transform(starts, buffers.begin(), [&](std::size_t at) { return arena + at; });
    return buffers;
  };
  copy_bytes(arena_.get(), expected.data(), expected.size());
  run_on_device(trial, buffers_in(arena_.get()), pointers_);
  run_on_cpu(trial, buffers_in(expected.data()));

  Bytes actual(expected.size());
  copy_bytes(actual.data(), arena_.get(), actual.size());
  compare(trial, actual, expected, starts);
}

void Trials::run_apart(const Trial& trial) {
  std::vector<device::DeviceMemory> allocations;
  std::vector<std::byte*> on_device, on_cpu;
  std::vector<std::size_t> starts;
  Bytes expected(trial.offsets.size() * trial.bytes);
  std::ranges::generate(expected, [&] { return static_cast<std::byte>(random_()); });
  for (std::size_t i = 0; i < trial.offsets.size(); ++i) {
    allocations.push_back(device::allocate_device(trial.offsets[i] + trial.bytes, "a buffer"));
    on_device.push_back(allocations.back().get() + trial.offsets[i]);
    starts.push_back(i * trial.bytes);
    on_cpu.push_back(&expected[starts[i]]);
    copy_bytes(on_device[i], on_cpu[i], trial.bytes);
  }
  run_on_device(trial, on_device, pointers_);
  run_on_cpu(trial, on_cpu);

  Bytes actual(expected.size());
  for (std::size_t i = 0; i < starts.size(); ++i)
    copy_bytes(&actual[starts[i]], on_device[i], trial.bytes);
  compare(trial, actual, expected, starts);
}

}  // namespace ringfold::test
