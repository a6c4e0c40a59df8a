// An input is a file, after one byte that picks the trainer which loads it.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <ringfold/error.hpp>
#include <ringfold/train.hpp>

#include "frame.hpp"

namespace ringfold::fuzz {
namespace {

struct Learner {
  explicit Learner(const train::TrainerOptions& options)
      : trainer(context, context.world(),
                {.parameters = {{.name = "w", .values = weights, .shape = {2, 3}},
                                {.name = "b", .values = biases}},
                 .buffers = {{.name = "n", .values = counts, .sync = train::BufferSync::none}}},
                options) {}

  void step() {
    trainer.step(sampler, [](train::Pass& pass) {
      for (float& value : pass.gradient_as<float>(0)) value = pass.loss_scale();
      return train::Tally{1, 1};
    });
  }

  Context context = Context::from_environment();
  float weights[6] = {};
  BFloat16 biases[2] = {};
  std::int64_t counts[1] = {};
  train::Trainer trainer;
  train::Sampler sampler{{.examples = 10, .batch = 4}};
};

Learner& learner(unsigned char choice) {
  static Learner all[] = {
      Learner({.schedule = {.warmup_steps = 2, .decay = train::Decay::cosine, .total_steps = 9},
               .loss_scale = {.growth_interval = 2}}),
      Learner({.optimizer = {.kind = train::OptimizerKind::sgd},
               .compression = train::Compression::top_k}),
      Learner({.sharding = train::Sharding::optimizer, .reproducible = true})};
  return all[choice % std::size(all)];
}

// Empty if the file was loaded.
std::string refusal_of(Learner& one, const std::string& bytes) {
  const std::uint64_t hash = one.trainer.parameters_hash();
  const std::uint64_t updates = one.trainer.updates();
  const train::Position position = one.sampler.position();
  const std::string path = file_of(bytes);
  try {
    one.trainer.load(path, &one.sampler);
  } catch (const Error& error) {
    std::string message = error.what();
    expect(error.code() == ErrorCode::invalid_argument || error.code() == ErrorCode::unsupported,
           "a bad file is refused as such");
    expect(message.find(path) != std::string::npos, "a refusal names the file");
    expect(one.trainer.parameters_hash() == hash && one.trainer.updates() == updates &&
               one.sampler.position() == position,
           "a refusal changes nothing");
    return message;
  }
  one.step();
  return "";
}

}  // namespace

std::vector<std::string> seeds() {
  const std::string path =
      std::filesystem::temp_directory_path() / ("ringfold-seed-" + std::to_string(::getpid()));
  std::vector<std::string> all;
  for (const char choice : {'0', '1', '2'}) {
    Learner& one = learner(choice);
    one.step();
    one.trainer.save(path, &one.sampler, {{"key", "v\u00e4lue"}});
    std::ifstream file(path);
    all.push_back(choice + std::string(std::istreambuf_iterator<char>(file), {}));
  }
  std::filesystem::remove(path);
  return all;
}

bool try_input(std::string_view input) {
  constexpr std::string_view kKey = R"("ringfold.checksum":")";
  constexpr std::string_view kMismatch = "does not match its contents, which give ";
  constexpr std::size_t kDigits = 16;
  if (input.empty()) return false;
  Learner& one = learner(input[0]);
  std::string bytes(input.substr(1));
  const std::string refusal = refusal_of(one, bytes);
  // No fuzzer can guess a checksum, so the second try has the one that the reader computed.
  const std::size_t stated = bytes.find(kKey);
  const std::size_t computed = refusal.find(kMismatch);
  if (stated == std::string::npos || computed == std::string::npos) return refusal.empty();
  bytes.replace(stated + kKey.size(), kDigits, refusal, computed + kMismatch.size(), kDigits);
  return refusal_of(one, bytes).empty();
}

}  // namespace ringfold::fuzz
