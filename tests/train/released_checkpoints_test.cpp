// Every release must open the files in checkpoints/ whole. They stand for users' files, so neither
// they nor the runs that wrote them may change. A new format version adds files of its own.
#include <array>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/reference.hpp"
#include "tests/train/files.hpp"
#include "tests/train/toy.hpp"

namespace ringfold::test {
namespace {

using namespace train;

constexpr int kStepsBeforeSaving = 5;
const Notes kNotes{{"who", "me"}, {"größe", "\"1\"\n"}};

// A file, and the run on one rank that wrote it.
struct Released {
  std::string name;
  TrainerOptions trainer;
  SamplerOptions sampler;
  bool has_sampler = true;

  std::string path() const { return RINGFOLD_RELEASED_CHECKPOINTS "/" + name + ".safetensors"; }
};

const Released kCompressed{
    "v1-adamw-compressed",
    {.optimizer = {.kind = OptimizerKind::adamw, .weight_decay = 0.125},
     .schedule = {.learning_rate = 0.125, .decay = Decay::linear, .total_steps = 12},
     .gradient_type = DataType::float16,
     .loss_scale = {.initial = 4, .growth_interval = 3},
     .compression = Compression::one_bit},
    {.examples = 10, .batch = 4, .seed = 7, .remainder = Remainder::pad}};
const Released kReproducible{
    "v1-lamb-reproducible",
    {.optimizer = {.kind = OptimizerKind::lamb},
     .schedule = {.learning_rate = 0.125},
     .gradient_type = DataType::bfloat16,
     .reproducible = true,
     .micro_batches = 4},
    {.examples = 12, .batch = 4, .seed = 7, .groups = {0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5}}};
const Released kUnshuffled{
    "v1-lars-unshuffled",
    {.optimizer = {.kind = OptimizerKind::lars, .trust = 0.5},
     .schedule = {.learning_rate = 0.125},
     .loss_scale = {.initial = 0x1p-20F, .growth_interval = 3}},
    {.examples = 10, .batch = 4, .shuffle = false, .remainder = Remainder::drop}};
const Released kWithoutSampler{
    "v1-sgd-without-sampler",
    {.optimizer = {.kind = OptimizerKind::sgd}, .schedule = {.learning_rate = 0.125}},
    {.examples = 4, .batch = 4, .shuffle = false},
    false};

// A parameter of each trainable type and a buffer of each type. Unlike Toy, it ignores TEST_SEED.
class Run {
 public:
  Run(Context& context, const Communicator& group, const Released& file)
      : sampler_(file.sampler),
        saved_sampler_(file.has_sampler ? &sampler_ : nullptr),
        trainer_(context, group, model_, file.trainer) {}

  Notes load(const std::string& path) { return trainer_.load(path, saved_sampler_); }
  void save(const std::string& path, const Notes& notes) {
    trainer_.save(path, saved_sampler_, notes);
  }

  void steps(int count) {
    for (int step = 0; step < count; ++step) {
      EXPECT(trainer_.step(sampler_, backward).outcome == Outcome::updated);
      for (auto& bytes : buffers_) ++bytes[trainer_.updates() % 2];
      buffers_.back() = {1, 0};  // Valid bools.
    }
  }

  Doubles parameters() const {
    Doubles all;
    for (const Parameter& parameter : model_.parameters) {
      const Buffer& values = parameter.values;
      for (std::size_t i = 0; i < values.count; ++i) {
        all.push_back(value_at(values.type, static_cast<const std::byte*>(values.data), i));
      }
    }
    return all;
  }
  float loss_scale() const { return trainer_.loss_scale(); }

 private:
  static constexpr std::array kBufferTypes = {
      DataType::int8,    DataType::uint8,   DataType::int16,  DataType::uint16,  DataType::int32,
      DataType::uint32,  DataType::int64,   DataType::uint64, DataType::float16, DataType::bfloat16,
      DataType::float32, DataType::float64, DataType::boolean};

  Model make_model() {
    Model all{{{"matrix", matrix_, {2, 3}}, {"halves", halves_}, {"bfloats", bfloats_}}};
    for (std::size_t i = 0; i < kBufferTypes.size(); ++i) {
      all.buffers.push_back({"buffer" + std::to_string(i),
                             Buffer(buffers_[i].data(), 2, kBufferTypes[i]),
                             {},
                             BufferSync::none});
    }
    return all;
  }

  // Small multiples of 1/8, which every gradient type holds exactly.
  static Tally backward(Pass& pass) {
    std::uint64_t element = 0;
    for (std::size_t parameter = 0; parameter < 3; ++parameter) {
      const Buffer gradient = pass.gradient(parameter);
      for (std::size_t i = 0; i < gradient.count; ++i) {
        ++element;
        double sum = 0;
        for (const std::uint64_t example : pass.examples()) {
          sum += static_cast<double>((example + 2) * element % 13) - 5;
        }
        set_value(gradient.type, static_cast<std::byte*>(gradient.data), i,
                  sum / 8 * pass.loss_scale());
      }
    }
    return {.weight = static_cast<double>(pass.examples().size())};
  }

  std::array<float, 6> matrix_{1, -2, 3, -4, 5, -6};
  std::array<Float16, 3> halves_{{{0x3800}, {0xbe00}, {0x4100}}};  // 0.5, -1.5, 2.5
  std::array<BFloat16, 2> bfloats_{{{0x3f40}, {0xbfa0}}};          // 0.75, -1.25
  alignas(8) std::array<std::array<std::uint8_t, 16>, kBufferTypes.size()> buffers_{};
  const Model model_ = make_model();
  Sampler sampler_;
  Sampler* saved_sampler_;
  Trainer trainer_;
};

// Each key and tensor, read without the library. A later writer has its own version and checksum.
std::map<std::string, std::string> parts_of(const std::string& path) {
  const std::string file = contents(path);
  std::uint64_t header_bytes = 0;
  REQUIRE(file.size() > sizeof header_bytes);
  std::memcpy(&header_bytes, file.data(), sizeof header_bytes);
  auto header = nlohmann::json::parse(file.substr(sizeof header_bytes, header_bytes));
  const std::string data = file.substr(sizeof header_bytes + header_bytes);

  auto parts = header["__metadata__"].get<std::map<std::string, std::string>>();
  parts.erase("ringfold.format_version");
  parts.erase("ringfold.checksum");
  header.erase("__metadata__");
  for (const auto& [name, tensor] : header.items()) {
    const auto [begin, end] = tensor["data_offsets"].get<std::array<std::size_t, 2>>();
    const std::string bytes = data.substr(begin, end - begin);
    const std::vector<std::uint8_t> printable(bytes.begin(), bytes.end());
    parts[name] = nlohmann::json{tensor["dtype"], tensor["shape"], printable}.dump();
  }
  return parts;
}

TEST_CASE("a released checkpoint that is loaded and saved again keeps every key and tensor") {
  const Released file = GENERATE(kCompressed, kReproducible, kUnshuffled, kWithoutSampler);
  const Sharding sharding = GENERATE(Sharding::none, Sharding::optimizer);
  // A reproducible run refuses to shard LAMB.
  if (file.trainer.reproducible && sharding != Sharding::none) return;
  const Folder folder;
  check_training(2, [&](Context& context, Communicator& world) {
    Released resumed = file;
    resumed.trainer.sharding = sharding;
    Run run(context, world, resumed);
    const Notes notes = run.load(file.path());
    EXPECT(notes == kNotes);
    run.save(folder / "again", notes);
  });
  auto saved_again = parts_of(folder / "again");
  for (const auto& [name, value] : parts_of(file.path())) {
    CAPTURE(file.name, name);
    CHECK(saved_again[name] == value);
  }
}

TEST_CASE("a released checkpoint goes on as the unbroken run does") {
  const Released file = GENERATE(kCompressed, kReproducible, kUnshuffled, kWithoutSampler);
  CAPTURE(file.name);
  check_training(1, [&](Context& context, Communicator& world) {
    Run unbroken(context, world, file);
    unbroken.steps(kStepsBeforeSaving + 2);
    Run resumed(context, world, file);
    resumed.load(file.path());
    resumed.steps(2);
    // Another machine's pow() may differ in the last bit.
    EXPECT(distance(resumed.parameters(), unbroken.parameters()) < 1e-6);
    EXPECT(resumed.loss_scale() == unbroken.loss_scale());
  });
}

TEST_CASE("a released reproducible checkpoint is refused where it would give other bits") {
  check_training(1, [](Context& context, Communicator& world) {
    const auto refused = [&](const Released& other, std::string_view key) {
      Run run(context, world, other);
      expect_error(ErrorCode::invalid_argument, key, [&] { run.load(other.path()); });
    };
    Released other = kReproducible;
    other.trainer.micro_batches = 8;
    refused(other, "reproducible.micro_batches");
    other = kReproducible;
    other.trainer.gradient_type = DataType::float32;
    refused(other, "reproducible.gradient_type");
  });
}

}  // namespace
}  // namespace ringfold::test
