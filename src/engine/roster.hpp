#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/executor/selector.hpp"
#include "engine/health/flight_recorder.hpp"
#include "engine/health/health.hpp"
#include "engine/mesh/port.hpp"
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

  // Where the messages of a collective would lie that a peer has another idea of.
  const std::vector<Port>& lookouts();

  // For the holder of the baton, from when the group has been entered with Health.
  void open_news();
  const Health::News& news() const { return *news_; }

  // Takes back all memory that was lent to the channels. Ports are void after it. Call it once.
  void close_channels() noexcept;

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
  FlightRecorder recorder;

 private:
  Port open(int peer, int channel);

  const Health::News* news_ = nullptr;
  // Empty until asked for, and after a channel was opened.
  std::vector<Port> lookouts_;
  std::map<std::pair<int, int>, std::unique_ptr<transport::Channel>> channels_;
};

}  // namespace ringfold::detail
