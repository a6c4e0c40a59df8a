#include "ringfold/info.hpp"

#include <functional>

#include "algorithms/algorithm.hpp"
#include "base/errors.hpp"
#include "bootstrap/mpi.hpp"
#include "engine/device_runner.hpp"
#include "engine/settings/settings.hpp"
#include "engine/settings/transport_kinds.hpp"
#include "reduce/reduce.hpp"

namespace ringfold {
namespace detail {
namespace {

FeatureInfo probe(std::string_view name, const std::function<std::string()>& describe) {
  try {
    return {std::string(name), true, describe()};
  } catch (...) {
    return {std::string(name), false, current_error().what()};
  }
}

FeatureInfo probe_transport(std::string_view name, const Settings& settings) {
  return probe(name, [&] {
    const transport::Module& module = transport_module(name, settings.module_path);
    module.make({.host_address = "127.0.0.1"});
    return module.summary;
  });
}

FeatureInfo probe_single_copy(const Settings& settings) {
  const std::string obstacle = settings.single_copy == SingleCopy::off
                                   ? "RINGFOLD_SINGLE_COPY is off"
                                   : why_no_single_copy();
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
  for (const std::string_view name : {kSharedMemoryTransport, kTcpTransport}) {
    info.transports.push_back(probe_transport(name, settings));
  }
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

std::vector<FeatureInfo> probe_modules() {
  const Settings settings = read_settings({});
  std::vector<FeatureInfo> all{
      probe_transport(kUcxTransport, settings),
      probe(kMpiTransport, [&] { return describe_mpi(settings.module_path); }),
      probe(kDeviceTransport, [&] { return device_module(settings).describe(); })};
  for (const std::string& name : added_transports(settings.module_path)) {
    all.push_back(probe_transport(name, settings));
  }
  return all;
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

std::vector<FeatureInfo> module_info() {
  try {
    return detail::probe_modules();
  } catch (...) {
    throw detail::current_error();
  }
}

}  // namespace ringfold
