#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/health.hpp"
#include "engine/port.hpp"
#include "engine/selector.hpp"
#include "plan/plan.hpp"

namespace ringfold::detail {

struct Runtime;

// A group's channels to each peer: first those of plans, then these two, then the proxy's.
inline constexpr int kLetterChannel = kMaxChannels;
inline constexpr int kPayloadChannel = kMaxChannels + 1;
inline constexpr int kFirstProxyChannel = kMaxChannels + 2;

// Who is in a group, and the channels to them.
class Roster {
 public:
  // `world_ranks` gives each member's number in the world.
  Roster(Runtime& shared, GroupId group_id, std::string group_name, std::vector<int> world_ranks,
         int own_rank);

  int size() const { return layout.placement.ranks; }
  int world_rank() const { return members[rank]; }

  // Opens the channel on first use.
  Port port(int peer, int channel);

  // Takes back all memory that was lent to the channels. Ports are void after it. Call it once.
  // After a failure, peers may have opened channels for collectives that this rank never began.
  void close_channels(bool failed) noexcept;

  Runtime& runtime;
  const GroupId id;
  const std::string name;
  const std::vector<int> members;
  const int rank;
  // By member.
  const std::vector<int> hosts;
  // See RankView.
  const std::vector<int> ring;
  const Layout layout;
  const std::string_view transports;

 private:
  std::map<std::pair<int, int>, std::unique_ptr<transport::Channel>> channels_;
};

}  // namespace ringfold::detail
