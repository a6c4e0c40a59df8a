#include "tests/cuda/collectives/device_trial.hpp"

#include <algorithm>

namespace ringfold::test {
namespace {

std::size_t shares_of(const Form& form, int ranks) {
  const Kind kind = form.kind;
  return kind == Kind::all_reduce || kind == Kind::reduce || kind == Kind::broadcast ? 1 : ranks;
}

}  // namespace

Spec bounded_spec(const Form& form, int ranks, std::size_t most_bytes, Random& random) {
  Spec spec = random_spec(form, ranks, random);
  spec.count %= most_bytes / shares_of(form, ranks) / spec.element_bytes + 1;
  return spec;
}

Spec sum_spec(std::size_t count, const std::string& algorithm, std::uint64_t salt) {
  return {.form = kForms[0], .algorithm = algorithm, .count = count, .seed = seed(), .salt = salt};
}

DeviceTrial::DeviceTrial(Gpu& gpu, const Communicator& group, const Spec& spec,
                         const Placing& placing)
    : algorithm_(spec.algorithm), trial_(spec, placing, group) {
  for (int block = 0; block < 2; ++block) {
    const std::span<std::byte> memory = trial_.memory()[block];
    arrays_[block] = gpu.take(memory.size());
    std::ranges::copy(memory, arrays_[block].host);
  }
}

CallReport DeviceTrial::call(const CallOptions& options) {
  const CallReport report = trial_.call_on({static_cast<std::byte*>(arrays_[0].device.data),
                                            static_cast<std::byte*>(arrays_[1].device.data)},
                                           options);
  EXPECT(algorithm_ == "auto" || report.algorithm == algorithm_);
  return report;
}

void DeviceTrial::check() {
  for (int block = 0; block < 2; ++block) {
    std::ranges::copy(arrays_[block].as<std::byte>(), trial_.memory()[block].data());
  }
  trial_.check();
}

void Batch::add(const Spec& spec, const Placing& placing) {
  constexpr std::size_t kGuardsAndPadding = 512;
  const std::size_t most = spec.count * spec.element_bytes * shares_of(spec.form, group_.size());
  if (gpu_.room() < 2 * (most + kGuardsAndPadding)) run();
  trials_.emplace_back(gpu_, group_, spec, placing);
}

void Batch::run() {
  gpu_.upload();
  for (DeviceTrial& trial : trials_) trial.call(gpu_.on_stream());
  gpu_.drain();
  group_.check();
  gpu_.download();
  for (DeviceTrial& trial : trials_) trial.check();
  trials_.clear();
  gpu_.clear();
}

void check_call(Gpu& gpu, const Spec& spec, const Placing& placing) {
  Batch batch(gpu);
  batch.add(spec, placing);
  batch.run();
}

}  // namespace ringfold::test
