#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "plan/collective.hpp"
#include "plan/cost.hpp"
#include "ringfold/types.hpp"

namespace ringfold::detail {

struct Method;
struct Plan;
struct Settings;

// What all ranks of a group agree about it.
struct Layout {
  Placement placement;
  // All links within a host are mapped memory.
  bool mapped = true;
  // Ranks for each processor on the most crowded machine.
  double crowding = 1;

  // All are on one host, and most take turns on a processor with another.
  bool shares_caches() const { return mapped && placement.hosts == 1 && crowding >= 1.5; }
};

// Chooses from what all ranks agree on and never from a measurement, so all choose the same, and
// the same job gives the same bits again. Algorithms are indices into algorithms().
class Selector {
 public:
  static constexpr std::uint8_t kUnforced = 0xff;

  // Throws if the settings force an algorithm that they also rule out.
  Selector(const Layout& layout, const Settings& settings);
  Selector(const Placement& placement, const Machine& machine, const Settings& settings);

  // What a call that names this algorithm, or none, is forced to use. Throws on a name that does
  // not suit. The settings force only those collectives that their algorithm has. From any thread.
  std::uint8_t forced_by(std::string_view name, Collective collective) const {
    return name.empty() ? forced_[static_cast<int>(collective)] : look_up(name, collective);
  }

  // `bytes` is the size of all blocks together.
  std::uint8_t choose(Collective collective, std::size_t bytes, DataType type);

  double predict(const Method& method, std::size_t bytes) const;

  // How much of a block goes in one message.
  std::size_t slice_bytes(const Method& method, const Plan& plan) const;

 private:
  template <typename T>
  using ByCollective = std::array<T, std::size(kCollectives)>;

  std::uint8_t look_up(std::string_view name, Collective collective) const;

  Placement placement_;
  Machine machine_;
  bool reproducible_;
  // The ring, if the ranks share caches.
  std::uint8_t crowded_ring_ = kUnforced;
  ByCollective<std::uint8_t> forced_{};
  // Filled in on demand: by whether the call must round once, and by the size's power of two.
  ByCollective<std::array<std::array<std::uint8_t, 65>, 2>> choices_{};
};

}  // namespace ringfold::detail
