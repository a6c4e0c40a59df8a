#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "base/log.hpp"
#include "engine/device_watch.hpp"
#include "engine/driver.hpp"
#include "engine/health/health.hpp"
#include "engine/health/trace.hpp"
#include "engine/mesh/allocator.hpp"
#include "engine/mesh/mesh.hpp"
#include "engine/settings/settings.hpp"

namespace ringfold::detail {

// What stands behind a Context, shared by its groups.
struct Runtime {
  Runtime(Exchange& exchange, Settings chosen);

  // Both are for the holder of the baton.
  Answer testify(GroupId asked) const;
  std::vector<std::string> recent_calls() const;

  const Settings settings;
  const Log log;
  // Null unless it was asked for.
  const std::unique_ptr<Trace> trace;
  const Mesh mesh;
  Allocator allocator;
  Health health;
  // Under the baton.
  std::list<Group*> groups;
  // See FlightRecorder.
  std::atomic<std::uint64_t> call_clock{0};
  Driver driver;
  DeviceWatch device_watch{driver};
};

}  // namespace ringfold::detail
