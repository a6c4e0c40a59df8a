#include "checkpoint.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>

#include "checkpoint_file.hpp"
#include "errors.hpp"
#include "validation.hpp"

namespace ringfold::train::detail {
namespace {

constexpr std::string_view kNotePrefix = "note.";
constexpr std::string_view kResidualPrefix = "compression.residual.";
constexpr std::size_t kMostNoteBytes = std::size_t{1} << 20;

// How a tensor of the file relates to what the ranks hold.
enum class Spread : std::uint8_t {
  copied,
  sharded,
  // Only the sum matters, so it can be shared out again among any number of ranks.
  summed,
};

struct Entry {
  std::string name;
  std::vector<std::size_t> shape;
  std::size_t count;
  // This rank's.
  Buffer values;
  Spread spread = Spread::copied;
  std::size_t parameter = 0;
};

// For each entry, all its bytes if rank 0 needs a copy.
using Staging = std::vector<std::vector<std::byte>>;

Buffer whole_of(const Entry& entry, std::vector<std::byte>& bytes) {
  return {bytes.data(), bytes.empty() ? 0 : entry.count, entry.values.type};
}

std::vector<Entry> entries_of(Replica& replica) {
  std::vector<Entry> entries;
  const Spread state_spread = replica.sharded() ? Spread::sharded : Spread::copied;
  for (std::size_t index = 0; index < replica.model.parameters.size(); ++index) {
    const Parameter& parameter = replica.model.parameters[index];
    const auto add = [&](std::string_view prefix, const Buffer& values, Spread spread) {
      entries.push_back({std::string(prefix) + parameter.name,
                         shape_of(parameter.values, parameter.shape), parameter.values.count,
                         values, spread, index});
    };
    Updater::State& state = replica.updater.state(index);
    add("model.", parameter.values, Spread::copied);
    add("optimizer.momentum.", state.momentum, state_spread);
    if (replica.updater.has_variance()) add("optimizer.variance.", state.variance, state_spread);
    if (parameter.values.type != DataType::float32) {
      add("optimizer.master.", state.master, state_spread);
    }
    if (replica.options.compression != Compression::none) {
      add(kResidualPrefix, replica.exchange.compressor().residual(replica.layout.range_of(index)),
          Spread::summed);
    }
  }
  for (const auto& [name, values, shape, sync] : replica.model.buffers) {
    entries.push_back({"model." + name, shape_of(values, shape), values.count, values});
  }
  return entries;
}

std::string summary_of(const SamplerOptions& options) {
  constexpr const char* kRemainders[] = {"", ", padded", ", without the remainder"};
  return fmt::format("{} examples in batches of {}, seed {}{}{}{}", options.examples, options.batch,
                     options.seed, options.shuffle ? "" : ", unshuffled",
                     kRemainders[static_cast<int>(options.remainder)],
                     options.groups.empty() ? "" : ", grouped");
}

std::string fingerprint_of(const Sampler& sampler) {
  return fmt::format("{:016x}", sampler.fingerprint());
}

// The options, beyond the optimizer's, on which a reproducible run's bits depend.
Metadata reproducible_options(const TrainerOptions& options) {
  if (!options.reproducible) return {};
  return {{"reproducible.micro_batches", std::to_string(options.micro_batches)},
          {"reproducible.gradient_type", std::string(to_string(options.gradient_type))}};
}

Metadata metadata_of(const Replica& replica, const Sampler* sampler, const Notes& notes) {
  Metadata metadata{{"optimizer", std::string(to_string(replica.options.optimizer.kind))},
                    {"updates", std::to_string(replica.updates)},
                    {"loss_scale", fmt::format("{}", replica.scaler.scale)},
                    {"loss_scale.clean_updates", std::to_string(replica.scaler.clean_updates)}};
  metadata.merge(reproducible_options(replica.options));
  if (sampler != nullptr) {
    metadata["sampler"] = summary_of(sampler->options());
    metadata["sampler.fingerprint"] = fingerprint_of(*sampler);
    metadata["sampler.epoch"] = std::to_string(sampler->position().epoch);
    metadata["sampler.batch"] = std::to_string(sampler->position().batch);
  }
  std::size_t note_bytes = 0;
  for (const auto& [key, value] : notes) {
    metadata[std::string(kNotePrefix) + key] = value;
    note_bytes += key.size() + value.size();
  }
  require(note_bytes <= kMostNoteBytes, "a checkpoint's notes may have 1 MiB, not {} bytes",
          note_bytes);
  return metadata;
}

// A file's metadata, checked against this rank's trainer and sampler.
struct Progress {
  std::uint64_t updates = 0;
  float loss_scale = 1;
  std::uint64_t clean_updates = 0;
  std::optional<Sampler> sampler;
  Notes notes;
};

Progress read_progress(const std::string& path, const std::vector<Fact>& facts,
                       const Sampler* sampler) {
  Progress progress;
  Metadata metadata;
  for (const auto& [key, value] : facts) {
    if (key.starts_with(kNotePrefix)) {
      progress.notes[key.substr(kNotePrefix.size())] = value;
    } else {
      metadata[key] = value;
    }
  }
  const auto parse = [&](const char* key, auto& number) {
    const std::string& text = metadata[key];
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    require(error == std::errc() && end == text.data() + text.size(),
            "'{}' is damaged: its {} is '{:.40}'", path, key, text);
  };
  parse("updates", progress.updates);
  parse("loss_scale", progress.loss_scale);
  parse("loss_scale.clean_updates", progress.clean_updates);
  require(LossScaler::allows(progress.loss_scale), "'{}' is damaged: its loss_scale is {}", path,
          progress.loss_scale);
  if (sampler == nullptr) return progress;

  require(metadata.contains("sampler"), "'{}' was saved without a sampler", path);
  require(metadata["sampler.fingerprint"] == fingerprint_of(*sampler),
          "'{}' is for another sampler: it has {:.200}, and this one {}", path, metadata["sampler"],
          metadata["sampler"] == summary_of(sampler->options()) ? "other groups"
                                                                : summary_of(sampler->options()));
  Position position;
  parse("sampler.epoch", position.epoch);
  parse("sampler.batch", position.batch);
  try {
    progress.sampler.emplace(*sampler).seek(position);
  } catch (const Error& error) {
    fail(error.code(), "'{}' cannot be resumed: {}", path, error.what());
  }
  return progress;
}

// The residual is optional on both sides, so that compression can be turned on and off.
void require_fit(const std::string& path, const Header& header, const std::vector<Entry>& entries,
                 const TrainerOptions& options) {
  const OptimizerKind kind = options.optimizer.kind;
  const auto saved = header.metadata.find("optimizer");
  const std::string saved_kind = saved == header.metadata.end() ? "none" : saved->second;
  require(saved_kind == to_string(kind), "'{}' is for another optimizer: {:.40}, not {}", path,
          saved_kind, to_string(kind));
  for (const auto& [key, value] : reproducible_options(options)) {
    const auto found = header.metadata.find(key);
    if (found == header.metadata.end()) continue;
    require(found->second == value, "'{}' would resume with other bits: its {} is {:.40}, not {}",
            path, key, found->second, value);
  }
  std::set<std::string> names;
  for (const Entry& entry : entries) {
    names.insert(entry.name);
    const auto found = header.tensors.find(entry.name);
    if (found == header.tensors.end() && entry.spread == Spread::summed) continue;
    require(found != header.tensors.end(), "'{}' is for another model: it has no tensor '{}'", path,
            entry.name);
    const TensorInfo& tensor = found->second;
    require(tensor.type == entry.values.type && tensor.shape == entry.shape,
            "'{}' is for another model: its '{}' is {:.200}, not {}", path, entry.name,
            describe(tensor.type, tensor.shape), describe(entry.values.type, entry.shape));
  }
  for (const auto& [name, tensor] : header.tensors) {
    require(names.contains(name) || name.starts_with(kResidualPrefix),
            "'{}' is for another model: it also has a tensor '{:.300}'", path, name);
  }
}

void distribute(Replica& replica, const Entry& entry, const Buffer& whole) {
  Communicator& group = replica.team.group;
  if (entry.spread == Spread::sharded) {
    group.scatter_v(whole, entry.values, replica.layout.piece_counts(entry.parameter), 0);
    return;
  }
  group.broadcast(whole, entry.values, 0);
  if (entry.spread == Spread::summed) {
    const Floats values(static_cast<float*>(entry.values.data), entry.count);
    scale(values, values, 1 / static_cast<float>(replica.team.size));
  }
}

}  // namespace

void save_checkpoint(Replica& replica, const std::string& path, const Sampler* sampler,
                     const Notes& notes) {
  replica.require_whole();
  Team& team = replica.team;
  const std::vector<Entry> entries = entries_of(replica);
  Staging staging(entries.size());
  team.on_root([&] {
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (entries[i].spread != Spread::copied) staging[i].resize(entries[i].count * sizeof(float));
    }
  });
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    const Buffer whole =
        entry.spread == Spread::copied ? entry.values : whole_of(entry, staging[i]);
    if (entry.spread == Spread::sharded) {
      team.group.gather_v(entry.values, whole, replica.layout.piece_counts(entry.parameter), 0);
    } else if (entry.spread == Spread::summed) {
      team.group.reduce(entry.values, whole, Op::sum, 0);
    }
    tensors.push_back({entry.name, entry.shape, whole});
  }
  // If the disk held this rank up, the others may have gone on without it and saved a later state.
  const auto confirm = [&] { team.group.check(); };
  team.on_root(
      [&] { write_checkpoint(path, metadata_of(replica, sampler, notes), tensors, confirm); });
}

Notes load_checkpoint(Replica& replica, const std::string& path, Sampler* sampler) {
  Team& team = replica.team;
  const std::vector<Entry> entries = entries_of(replica);
  Staging staging(entries.size());
  std::vector<Fact> metadata;
  team.on_root([&] {
    const CheckpointReader reader(path, entries.size() + replica.layout.parameters());
    std::map<std::string, std::span<std::byte>> places;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      staging[i].resize(entries[i].count * entries[i].values.element_bytes);
      places[entries[i].name] = staging[i];
    }
    // Damage is looked for first, as it could pass for another model.
    reader.read(places);
    require_fit(path, reader.header(), entries, replica.options);
    for (const auto& [key, value] : reader.header().metadata) metadata.push_back({key, value});
  });
  team.share(metadata);
  Progress progress;
  team.on_each([&] { progress = read_progress(path, metadata, sampler); });

  // Nothing has changed so far, and from here on only the group can fail.
  replica.standing.whole = false;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    distribute(replica, entries[i], whole_of(entries[i], staging[i]));
  }
  replica.updates = progress.updates;
  if (replica.scaler.adapts()) {
    replica.scaler.scale = progress.loss_scale;
    replica.scaler.clean_updates = progress.clean_updates;
  }
  if (progress.sampler) *sampler = std::move(*progress.sampler);
  replica.standing = {replica.standing.changes + 1};
  return std::move(progress.notes);
}

}  // namespace ringfold::train::detail
