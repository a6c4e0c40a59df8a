#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/wire.hpp"
#include "device/backend.hpp"
#include "transports/cuda_ipc/devices.hpp"
#include "transports/cuda_ipc/holdings.hpp"

namespace ringfold::detail::device {

// The ranks of a group while they prepare their devices. They advance in rounds, and whatever can
// fail on one rank alone is done within a round, so that all of them fail together.
class Party {
 public:
  // Collective: learns where each rank is. Touches no device, so a rank that comes early cannot get
  // in the way of a thread that has yet to launch its part of an earlier call.
  explicit Party(const Setup& setup);

  const Setup& setup() const { return setup_; }
  int rank() const { return setup_.rank; }
  int size() const { return static_cast<int>(members_.size()); }
  int device() const { return device_; }
  const Gpu& gpu() const { return gpus_[device_]; }
  const Identity& group() const { return group_; }
  const Tenancy& tenancy() const { return *tenancy_; }
  Holdings& holdings() const { return tenancy_->holdings(); }

  bool same_host(int a, int b) const { return setup_.hosts[a] == setup_.hosts[b]; }
  bool same_gpu(int a, int b) const { return members_[a].gpu == members_[b].gpu; }
  bool in_this_process(int peer) const {
    return members_[peer].process == members_[rank()].process;
  }
  // This process's number for a rank's GPU, if it sees it.
  std::optional<int> device_of(int peer) const;

  // Collective. Runs `step` with the rank's device current, and returns what each rank wrote.
  std::vector<std::string> round(const std::function<void(WireWriter&)>& step) const;
  // For a step that makes no CUDA call. It runs even if the device has failed, so peers may wait
  // for it.
  std::vector<std::string> host_round(const std::function<void(WireWriter&)>& step) const;

  // Collective. Runs `rounds`. If they throw, gives back all that the ranks hold and throws that.
  void all_or_nothing(const std::function<void()>& rounds) const;

 private:
  struct Member {
    Uuid gpu;
    Identity process;
  };

  Setup setup_;
  std::vector<Gpu> gpus_;
  int device_ = 0;
  Identity group_{};
  std::vector<Member> members_;
  std::optional<Tenancy> tenancy_;
};

}  // namespace ringfold::detail::device
