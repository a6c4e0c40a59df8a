#pragma once

#include "base/log.hpp"
#include "engine/allocator.hpp"
#include "engine/device_watch.hpp"
#include "engine/driver.hpp"
#include "engine/health.hpp"
#include "engine/mesh.hpp"
#include "engine/settings.hpp"

namespace ringfold::detail {

// What stands behind a Context, shared by its groups.
struct Runtime {
  Runtime(Exchange& exchange, Settings chosen);

  const Settings settings;
  const Log log;
  const Mesh mesh;
  Allocator allocator;
  Health health;
  Driver driver;
  DeviceWatch device_watch{driver};
};

}  // namespace ringfold::detail
