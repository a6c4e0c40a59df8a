// The module's one exported symbol.
#include <fmt/core.h>

#include "cuda/cuda_backend.hpp"
#include "ringfold/export.h"
#include "transports/cuda_ipc/devices.hpp"

namespace ringfold::detail::device {
namespace {

std::string describe_devices() {
  std::string line;
  int device = 0;
  for (const Gpu& gpu : visible_gpus()) {
    line += fmt::format("{}{}: {}", device == 0 ? "" : ", ", device, gpu.name);
    ++device;
  }
  return line;
}

}  // namespace

extern "C" RINGFOLD_API const Module ringfold_device_module{RINGFOLD_VERSION, open_backend,
                                                            describe_devices};

}  // namespace ringfold::detail::device
