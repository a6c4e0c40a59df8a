// The only file that includes nlohmann/json, which is slow to compile.

#include "json.hpp"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace ringfold::cli {
namespace {

using Json = nlohmann::ordered_json;

// Settings come from the environment, which need not be UTF-8.
std::string dump(const Json& document) {
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json link_costs(const detail::LinkCosts& link) {
  return {{"speed_gbs", 1e-9 / link.per_byte},
          {"latency_us", 1e6 * link.latency},
          {"per_message_us", 1e6 * link.per_message}};
}

Json features(const std::vector<FeatureInfo>& all) {
  Json list = Json::array();
  for (const auto& [name, available, detail] : all) {
    list.push_back({{"name", name}, {"available", available}, {"detail", detail}});
  }
  return list;
}

Json algorithms(const std::vector<AlgorithmInfo>& all) {
  Json list = features({all.begin(), all.end()});
  for (std::size_t i = 0; i < all.size(); ++i) list[i]["collectives"] = all[i].collectives;
  return list;
}

void add_measurement(Json& row, const std::string& prefix, const Measurement& measurement) {
  row[prefix + "time_us"] = measurement.time_us;
  row[prefix + "algbw_gbs"] = measurement.algbw_gbs;
  row[prefix + "busbw_gbs"] = measurement.busbw_gbs;
  row[prefix + "wrong"] = or_null(measurement.wrong);
  row[prefix + "algorithm"] = measurement.algorithm;
  row[prefix + "transport"] = measurement.transport;
  row[prefix + "sent_bytes"] = measurement.sent_bytes;
  row[prefix + "bound_bytes"] = measurement.bound_bytes;
  row[prefix + "iterations"] = measurement.iterations;
  if (measurement.time_ratio) row[prefix + "time_ratio"] = *measurement.time_ratio;
  if (!measurement.nccl) return;
  row[prefix + "nccl_time_us"] = measurement.nccl->time_us;
  row[prefix + "nccl_time_ratio"] = measurement.nccl->time_ratio;
  row[prefix + "nccl_wrong"] = or_null(measurement.nccl->wrong);
}

void add_gpus(Json& document, const GpuSetup& setup) {
  for (const auto& [host, gpu] : setup.seats) {
    document["gpus"].push_back({{"host", host},
                                {"index", gpu.index},
                                {"name", gpu.name},
                                {"uuid", gpu.uuid},
                                {"driver", gpu.driver}});
  }
  constexpr const char* kSharing[] = {"none", "threads", "processes"};
  document["gpu_sharing"] = kSharing[static_cast<int>(setup.sharing)];
  const bool compared = !setup.nccl_name.empty();
  document["nccl"] = compared ? Json{{"name", setup.nccl_name}, {"path", setup.nccl_path}} : Json();
  document["why_no_nccl"] = compared ? Json() : Json(setup.why_no_nccl);
}

// Counts are written without a fraction, and what is not finite as null.
Json number(double value) {
  const bool whole = std::abs(value) < 0x1p53 && value == std::floor(value);
  return whole ? Json(static_cast<std::int64_t>(value)) : Json(value);
}

}  // namespace

std::string to_json(const Info& info) {
  Json settings = Json::array();
  for (const SettingInfo& setting : info.settings) {
    settings.push_back({{"name", setting.name},
                        {"value", setting.value},
                        {"is_default", setting.is_default},
                        {"description", setting.description}});
  }
  return dump({{"version", version()},
               {"instruction_set", info.instruction_set},
               {"instruction_sets", info.instruction_sets},
               {"transports", features(info.transports)},
               {"features", features(info.features)},
               {"algorithms", algorithms(info.algorithms)},
               {"settings", settings}});
}

std::string to_json(const VerifyResult& result) {
  Json rows = Json::array();
  for (const VerifyRow& row : result.rows) {
    rows.push_back({{"collective", row.collective},
                    {"algorithm", row.algorithm},
                    {"ranks", row.ranks},
                    {"depth", row.depth},
                    {"proved", row.fault.empty()},
                    {"steps", row.steps},
                    {"sent_bytes", row.sent_bytes},
                    {"bound_bytes", row.bound_bytes},
                    {"cases", row.cases},
                    {"fault", row.fault.empty() ? Json() : Json(row.fault)}});
  }
  return dump({{"version", version()}, {"count", result.items}, {"rows", rows}});
}

std::string to_json(const Prediction& prediction) {
  Json rows = Json::array();
  Json chosen;
  for (const Prediction::Row& row : prediction.rows) {
    if (row.chosen) chosen = row.algorithm;
    rows.push_back(
        {{"algorithm", row.algorithm},
         {"time_us", 1e6 * row.seconds},
         {"sent_bytes", row.sent_bytes},
         {"host_bytes", row.host_bytes},
         {"efficiency", row.efficiency ? Json(row.efficiency->serial) : Json()},
         {"overlapped_efficiency", row.efficiency ? Json(row.efficiency->overlapped) : Json()}});
  }
  Json memory = Json::array();
  for (const double bytes : prediction.memory_bytes)
    memory.push_back({{"zero_stage", memory.size()}, {"bytes", bytes}});
  const Scenario& scenario = prediction.scenario;
  return dump(
      {{"version", version()},
       {"prediction", true},
       {"collective", to_string(scenario.collective)},
       {"ranks", scenario.placement.ranks},
       {"hosts", scenario.placement.hosts},
       {"ranks_per_host", scenario.placement.ranks_per_host},
       {"network", link_costs(scenario.machine.network)},
       {"local", link_costs(scenario.machine.local)},
       {"reduce_gbs", 1e-9 / scenario.machine.per_reduced_byte},
       {"bytes", scenario.bytes},
       {"type", to_string(scenario.type)},
       {"parameters", or_null(scenario.parameters)},
       {"compute_us", scenario.compute_seconds ? Json(1e6 * *scenario.compute_seconds) : Json()},
       {"bound_bytes", prediction.bound_bytes},
       {"host_bound_bytes", prediction.host_bound_bytes},
       {"auto", chosen},
       {"rows", rows},
       {"memory", memory}});
}

std::string to_json(const SweepResult& result) {
  Json rows = Json::array();
  for (const Row& row : result.rows) {
    const auto& [type, op] = row.payload;
    Json entry = {{"bytes", row.bytes},
                  {"count", row.count},
                  {"type", to_string(type)},
                  {"op", op ? to_string(*op) : "none"},
                  {"root", row.root},
                  {"requested_algorithm", row.requested_algorithm},
                  {"reproducible", or_null(row.reproducible)},
                  {"in_place", row.in_place.has_value()}};
    add_measurement(entry, "", row.headline());
    add_measurement(entry, "out_of_place_", row.out_of_place);
    rows.push_back(std::move(entry));
  }
  Json document = {{"version", version()},
                   {"collective", result.collective},
                   {"ranks", result.ranks},
                   {"device", result.gpus ? "cuda" : "cpu"},
                   {"allocator", result.from_allocator},
                   {"wrong", or_null(result.wrong())},
                   {"avg_busbw_gbs", result.average_busbw_gbs()}};
  if (result.gpus) {
    add_gpus(document, *result.gpus);
    document["graph_replays"] = result.graph_replays.value_or(0);
  }
  document["rows"] = std::move(rows);
  return dump(document);
}

std::string to_json(const TrainResult& result) {
  Json history = Json::array();
  for (const EpochResult& epoch : result.history) {
    history.push_back({{"epoch", number(epoch.epoch)},
                       {"loss", or_null(epoch.loss)},
                       {"test_accuracy", epoch.test_accuracy},
                       {"seconds", epoch.seconds},
                       {"examples", epoch.examples}});
  }
  Json recoveries = Json::array();
  for (const Recovery& recovery : result.recoveries) {
    recoveries.push_back({{"lost", recovery.lost},
                          {"ranks_left", recovery.ranks_left},
                          {"cause", recovery.cause},
                          {"epoch", recovery.position.epoch},
                          {"step", recovery.position.batch},
                          {"seconds", recovery.seconds}});
  }
  return dump({{"version", version()},
               {"ranks", result.ranks},
               {"ranks_outnumber_cores", result.ranks_outnumber_cores},
               {"parameters", result.parameters},
               {"test_accuracy", result.test_accuracy},
               {"epochs", result.epochs},
               {"examples_seen", result.examples_seen},
               {"parameters_hash", fmt::format("{:016x}", result.parameters_hash)},
               {"steps", result.steps},
               {"skipped_steps", result.skipped_steps},
               {"diverged", result.diverged},
               {"seconds", result.seconds},
               {"seconds_per_epoch", result.seconds_per_epoch},
               {"examples_per_second", result.examples_per_second},
               {"exposed_seconds", result.exposed_seconds},
               {"buckets", result.buckets},
               {"overlapped_buckets", result.overlapped_buckets},
               {"sent_bytes", result.traffic.sent_bytes},
               {"bound_bytes", result.traffic.bound_bytes},
               {"excess_bytes", result.traffic.excess_bytes},
               {"peak_resident_bytes", result.peak_resident_bytes},
               {"optimizer_bytes", result.memory.optimizer_bytes},
               {"gradient_bytes", result.memory.gradient_bytes},
               {"recoveries", recoveries},
               {"history", history}});
}

std::string to_json(const CheckResults& results) {
  Json rows = Json::array();
  bool all_passed = true;
  for (const auto& [name, passed, detail, figures] : results.checks) {
    Json values = Json::object();
    for (const auto& [figure, value] : figures) values[figure] = number(value);
    rows.push_back({{"name", name}, {"passed", passed}, {"detail", detail}, {"figures", values}});
    all_passed = all_passed && passed;
  }
  return dump(
      {{"version", version()}, {"ranks", results.ranks}, {"passed", all_passed}, {"rows", rows}});
}

std::string to_json(const ScaleResult& result) {
  Json document = {{"version", version()},
                   {"experiment", result.experiment},
                   {"ranks", result.ranks},
                   {"ranks_outnumber_cores", result.ranks_outnumber_cores}};
  for (const auto& [name, value] : result.summary) document[name] = number(value);
  for (const ScaleResult::Row& row : result.rows) {
    Json entry;
    for (const auto& [name, value] : row) entry[name] = number(value);
    document["rows"].push_back(std::move(entry));
  }
  return dump(document);
}

}  // namespace ringfold::cli
