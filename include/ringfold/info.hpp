// What this build can do on this machine.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ringfold/export.h"

namespace ringfold {

struct FeatureInfo {
  std::string name;
  bool available = false;
  // What it is, or why it is unavailable.
  std::string detail;
};

struct AlgorithmInfo : FeatureInfo {
  // Such as "all_reduce". It serves their uneven forms too.
  std::vector<std::string> collectives;
};

struct SettingInfo {
  // The environment variable.
  std::string name;
  std::string value;
  bool is_default = true;
  std::string description;
};

struct Info {
  // The instruction set that reductions use, and all that they could use here, best first.
  std::string instruction_set;
  std::vector<std::string> instruction_sets;
  std::vector<FeatureInfo> transports;
  // Fast paths that the machine may refuse, such as single-copy transfer.
  std::vector<FeatureInfo> features;
  std::vector<AlgorithmInfo> algorithms;
  std::vector<SettingInfo> settings;
};

// "major.minor.patch" of the loaded library.
RINGFOLD_API std::string_view version() noexcept;

// Probes the machine; contacts no other process. Throws if a RINGFOLD_* variable has a bad value.
RINGFOLD_API Info info();

// The CUDA devices that this process can use, or why there are none. It starts CUDA, which a child
// forked afterwards cannot use.
RINGFOLD_API FeatureInfo device_info();

}  // namespace ringfold
