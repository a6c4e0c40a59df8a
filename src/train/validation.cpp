#include "validation.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "errors.hpp"
#include "kernels.hpp"
#include "loss_scaler.hpp"

namespace ringfold::train::detail {
namespace {

// A value outside the enum has no size.
bool is_numeric(DataType type) { return type != DataType::opaque && size_of(type) != 0; }

bool is_trainable(DataType type) { return is_floating(type) && type != DataType::float64; }

bool is_addressable(const ConstBuffer& buffer) {
  const auto address = reinterpret_cast<std::uintptr_t>(buffer.data);
  return buffer.count == 0 || (address != 0 && address % size_of(buffer.type) == 0);
}

// Checks each option's range, and notes its value for the other ranks to compare.
class OptionList {
 public:
  explicit OptionList(std::vector<Fact>& facts) : facts_(facts) {}

  void number(const char* name, double value, double least,
              double most = std::numeric_limits<float>::max()) {
    require(value >= least && value <= most, "{} is {}, but must be from {:g} to {:g}", name, value,
            least, most);
    facts_.push_back({name, fmt::format("{}", value)});
  }
  void count(const char* name, std::uint64_t value) {
    facts_.push_back({name, std::to_string(value)});
  }
  template <typename Enum>
  void choice(const char* name, Enum value, Enum last) {
    number(name, static_cast<int>(value), 0, static_cast<int>(last));
  }

 private:
  std::vector<Fact>& facts_;
};

void validate_optimizer(const Optimizer& optimizer, OptionList& list) {
  list.choice("optimizer.kind", optimizer.kind, OptimizerKind::lamb);
  list.number("optimizer.weight_decay", optimizer.weight_decay, 0);
  list.number("optimizer.momentum", optimizer.momentum, 0, 1);
  list.number("optimizer.beta1", optimizer.beta1, 0, 1);
  list.number("optimizer.beta2", optimizer.beta2, 0, 1);
  require(optimizer.beta1 < 1 && optimizer.beta2 < 1, "beta1 and beta2 must be less than 1");
  list.number("optimizer.epsilon", optimizer.epsilon, std::numeric_limits<float>::min());
  list.number("optimizer.trust", optimizer.trust, 0);
}

void validate_schedule(const Schedule& schedule, OptionList& list) {
  list.number("schedule.learning_rate", schedule.learning_rate, 0);
  list.count("schedule.base_batch", schedule.base_batch);
  list.count("schedule.batch", schedule.batch);
  list.count("schedule.warmup_steps", schedule.warmup_steps);
  list.choice("schedule.decay", schedule.decay, Decay::cosine);
  list.count("schedule.total_steps", schedule.total_steps);
  list.number("schedule.final_fraction", schedule.final_fraction, 0, 1);
  require((schedule.base_batch == 0) == (schedule.batch == 0),
          "scaling the learning rate needs both schedule.base_batch and schedule.batch");
  require(schedule.decay == Decay::none || schedule.total_steps > schedule.warmup_steps,
          "a decay needs schedule.total_steps above the {} steps of warm-up",
          schedule.warmup_steps);
}

void validate_options(const TrainerOptions& options, std::vector<Fact>& facts) {
  OptionList list(facts);
  validate_optimizer(options.optimizer, list);
  validate_schedule(options.schedule, list);
  list.choice("combine", options.combine, Combine::sum);
  // AdamW and LAMB divide the gradient's size out again.
  const OptimizerKind kind = options.optimizer.kind;
  require(options.combine != Combine::sum || options.schedule.base_batch == 0 ||
              kind == OptimizerKind::adamw || kind == OptimizerKind::lamb,
          "schedule.base_batch would scale the steps of {} twice, since Combine::sum grows with "
          "the batch already",
          to_string(kind));
  list.number("clip_norm", options.clip_norm, 0);
  list.number("accumulation", options.accumulation, 1, 1 << 16);
  require(is_trainable(options.gradient_type),
          "gradient_type is {}, but must be float32, float16 or bfloat16",
          to_string(options.gradient_type));
  facts.push_back({"gradient_type", std::string(to_string(options.gradient_type))});
  require(LossScaler::allows(options.loss_scale.initial),
          "loss_scale.initial is {}, but must be a power of two from 2^-24 to 2^24",
          options.loss_scale.initial);
  list.number("loss_scale.initial", options.loss_scale.initial, 0);
  list.count("loss_scale.growth_interval", options.loss_scale.growth_interval);
  require(options.bucket_bytes > 0, "bucket_bytes must not be 0");
  list.count("bucket_bytes", options.bucket_bytes);
  list.choice("compression", options.compression, Compression::top_k);
  list.number("top_k_fraction", options.top_k_fraction, 1e-12, 1);
  list.choice("sharding", options.sharding, Sharding::optimizer_and_gradients);
  list.count("reproducible", options.reproducible);
  list.number("micro_batches", options.micro_batches, 1, 1 << 16);
  require(options.compression == Compression::none ||
              options.sharding != Sharding::optimizer_and_gradients,
          "compression keeps a whole gradient on each rank, so gradients cannot be sharded too");
}

void validate_reproducible(const Model& model, const TrainerOptions& options, int ranks) {
  const auto refuse = [](bool asked, std::string_view what) {
    require(!asked, "reproducible training cannot keep its bits with {}", what);
  };
  const int parts = options.micro_batches;
  require(std::has_single_bit(static_cast<unsigned>(parts)),
          "reproducible training needs micro_batches to be a power of two, not {}", parts);
  require(parts % ranks == 0,
          "reproducible training needs a number of ranks that divides its {} micro-batches, not {}",
          parts, ranks);
  refuse(options.accumulation != 1, "accumulation; raise micro_batches instead");
  refuse(options.compression != Compression::none, "compression");
  refuse(options.sharding == Sharding::optimizer_and_gradients, "sharded gradients");
  const OptimizerKind kind = options.optimizer.kind;
  const bool needs_norms =
      options.clip_norm > 0 || kind == OptimizerKind::lars || kind == OptimizerKind::lamb;
  refuse(options.sharding != Sharding::none && needs_norms,
         "a sharded optimizer and clipping, LARS or LAMB");
  for (const ModelBuffer& buffer : model.buffers) {
    refuse(buffer.sync != BufferSync::none, "the synchronised buffer '" + buffer.name + "'");
  }
}

// Checks what parameters and buffers have in common.
class TensorList {
 public:
  // Returns its description.
  std::string add(const std::string& name, const Buffer& values,
                  const std::vector<std::size_t>& shape) {
    const auto printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
    require(!name.empty() && name.size() <= 256 && std::ranges::all_of(name, printable),
            "a name has 1 to 256 printable ASCII characters, unlike that of tensor {}",
            names_.size());
    require(names_.insert(name).second, "the model has two tensors named '{}'", name);
    require(is_numeric(values.type) && values.element_bytes == size_of(values.type),
            "'{}' has no numeric type", name);
    require(values.count < std::size_t{1} << 48, "'{}' has {} elements", name, values.count);
    require(is_addressable(values), "'{}' is null or not aligned for its type", name);
    require(shape.size() <= 8, "'{}' has more than 8 extents", name);
    std::size_t product = 1;
    bool wraps = false;
    for (const std::size_t extent : shape)
      wraps |= __builtin_mul_overflow(product, extent, &product);
    const std::string description = describe(values.type, shape_of(values, shape));
    require(shape.empty() || (!wraps && product == values.count),
            "'{}' is said to be {}, but has {} elements", name, description, values.count);
    if (values.count > 0) claim(name, values);
    return fmt::format("'{}' {}", name, description);
  }

 private:
  // Tied weights that were listed twice would be updated twice.
  void claim(const std::string& name, const Buffer& values) {
    const auto first = reinterpret_cast<std::uintptr_t>(values.data);
    const std::uintptr_t end = first + bytes_of(values);
    if (const auto next = by_end_.upper_bound(first); next != by_end_.end()) {
      require(next->second.first >= end, "'{}' and '{}' share memory; list tied weights once",
              next->second.second, name);
    }
    by_end_[end] = {first, name};
  }

  std::set<std::string> names_;
  std::map<std::uintptr_t, std::pair<std::uintptr_t, std::string>> by_end_;
};

void validate_model(const Model& model, const TrainerOptions& options, std::vector<Fact>& facts) {
  facts.push_back({"the number of parameters", std::to_string(model.parameters.size())});
  facts.push_back({"the number of buffers", std::to_string(model.buffers.size())});
  TensorList tensors;
  std::size_t elements = 0;
  for (const auto& [name, values, shape, decays, gradient] : model.parameters) {
    facts.push_back(
        {"a parameter", tensors.add(name, values, shape) + (decays ? " decaying" : "")});
    require(is_trainable(values.type), "parameter '{}' is {}, not float32, float16 or bfloat16",
            name, to_string(values.type));
    require((gradient.data == nullptr && gradient.count == 0) ||
                (gradient.count == values.count && gradient.type == options.gradient_type &&
                 is_addressable(gradient)),
            "the gradient of '{}' must be {} aligned elements of {}", name, values.count,
            to_string(options.gradient_type));
    elements += values.count;
  }
  require(elements > 0, "the model has no parameters");
  for (const auto& [name, values, shape, sync] : model.buffers) {
    facts.push_back({"a buffer", fmt::format("{} with sync {}", tensors.add(name, values, shape),
                                             static_cast<int>(sync))});
    require(sync <= BufferSync::none, "the sync of '{}' is not a BufferSync", name);
    require(sync != BufferSync::average || values.type == DataType::float32 ||
                values.type == DataType::float64,
            "buffer '{}' is {}, which cannot be averaged; broadcast it", name,
            to_string(values.type));
  }
}

}  // namespace

void validate(Team& team, const Model& model, const TrainerOptions& options) {
  std::vector<Fact> facts;
  team.on_each([&] {
    validate_options(options, facts);
    validate_model(model, options, facts);
    if (options.reproducible) validate_reproducible(model, options, team.size);
  });
  team.require_alike(facts);
}

std::string scaling_fault(const Schedule& schedule, const SamplerOptions& sampler) {
  if (schedule.batch == 0 || schedule.batch == sampler.batch ||
      schedule.batch == std::min(sampler.batch, sampler.examples)) {
    return {};
  }
  return fmt::format("the rate is scaled for a batch of {}, but the global batch is {}",
                     schedule.batch, sampler.batch);
}

std::vector<std::size_t> shape_of(const Buffer& values, const std::vector<std::size_t>& shape) {
  return shape.empty() ? std::vector{values.count} : shape;
}

std::string describe(DataType type, const std::vector<std::size_t>& shape) {
  std::string extents;
  for (const std::size_t extent : shape) {
    extents += fmt::format("{}{}", extents.empty() ? "" : ", ", extent);
  }
  return fmt::format("{} [{}]", to_string(type), extents);
}

}  // namespace ringfold::train::detail
