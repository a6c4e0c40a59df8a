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
  // Those built in; see module_info() for the rest.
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

// The transports that are modules, such as ucx and cuda_ipc. It loads them, which starts CUDA and
// UCX, so a child that is forked afterwards can use neither.
RINGFOLD_API std::vector<FeatureInfo> module_info();

}  // namespace ringfold
