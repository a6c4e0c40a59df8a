#include "ringfold/info.hpp"

#include "algorithms/algorithm.hpp"
#include "base/errors.hpp"
#include "engine/device_runner.hpp"
#include "engine/mesh.hpp"
#include "engine/settings.hpp"
#include "reduce/reduce.hpp"
#include "transports/shm/shm.hpp"

namespace ringfold {
namespace detail {
namespace {

FeatureInfo probe(const TransportKind& kind) {
  try {
    kind.make({.host_address = "127.0.0.1"});
    return {std::string(kind.name), true, std::string(kind.summary)};
  } catch (const Error& error) {
    return {std::string(kind.name), false, error.what()};
  }
}

FeatureInfo probe_single_copy(const Settings& settings) {
  const std::string obstacle = settings.single_copy == SingleCopy::off
                                   ? "RINGFOLD_SINGLE_COPY is off"
                                   : single_copy_obstacle();
  return {"single_copy", obstacle.empty(),
          obstacle.empty() ? "large blocks can be read straight from a local peer" : obstacle};
}

Info gather_info() {
  const Settings settings = read_settings({});
  warn_of_unknown_settings(settings);
  Info info{.instruction_set = std::string(settings.kernels->name),
            .features = {probe_single_copy(settings)},
            .settings = describe_settings()};
  for (const KernelSet& set : kernel_sets()) info.instruction_sets.emplace_back(set.name);
  for (const TransportKind& kind : transport_kinds()) info.transports.push_back(probe(kind));
  for (const Algorithm* algorithm : algorithms()) {
    const bool allowed = algorithm->direct || !settings.reproducible;
    AlgorithmInfo& entry = info.algorithms.emplace_back(AlgorithmInfo{
        {std::string(algorithm->name), allowed,
         std::string(allowed ? algorithm->summary : "it cannot keep reproducible mode's order")}});
    for (const Method& method : algorithm->methods)
      entry.collectives.emplace_back(to_string(method.collective));
  }
  return info;
}

}  // namespace
}  // namespace detail

std::string_view version() noexcept { return RINGFOLD_VERSION; }

Info info() {
  try {
    return detail::gather_info();
  } catch (...) {
    throw detail::current_error();
  }
}

FeatureInfo device_info() {
  const detail::Settings settings = detail::read_settings({});
  FeatureInfo found{.name = std::string(detail::kDeviceTransport)};
  try {
    found.detail = detail::device_module(settings).describe();
    found.available = true;
  } catch (...) {
    found.detail = detail::current_error().what();
  }
  return found;
}

}  // namespace ringfold
