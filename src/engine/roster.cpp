#include "engine/roster.hpp"

#include <algorithm>

#include "engine/mesh/pairing.hpp"
#include "engine/runtime.hpp"
#include "engine/settings/transport_kinds.hpp"

namespace ringfold::detail {
namespace {

std::vector<int> hosts_of(const Mesh& mesh, const std::vector<int>& members) {
  std::vector<int> hosts;
  hosts.reserve(members.size());
  for (const int rank : members) hosts.push_back(mesh.members[rank].host);
  return hosts;
}

Layout layout_of(const Mesh& mesh, const std::vector<int>& members) {
  Layout layout;
  std::map<int, int> ranks_by_host;
  for (const int rank : members) {
    const MeshMember& member = mesh.members[rank];
    layout.placement.ranks_per_host =
        std::max(layout.placement.ranks_per_host, ++ranks_by_host[member.host]);
    layout.mapped &= member.mapped;
    layout.crowding = std::max(layout.crowding, member.crowding);
  }
  layout.placement.fewest_per_host = layout.placement.ranks_per_host;
  for (const auto& [host, ranks] : ranks_by_host) {
    layout.placement.fewest_per_host = std::min(layout.placement.fewest_per_host, ranks);
  }
  layout.placement.ranks = static_cast<int>(members.size());
  layout.placement.hosts = static_cast<int>(ranks_by_host.size());
  return layout;
}

}  // namespace

Roster::Roster(Runtime& shared, GroupId group_id, std::string group_name,
               std::vector<int> world_ranks, int own_rank)
    : runtime(shared),
      id(group_id),
      name(std::move(group_name)),
      members(std::move(world_ranks)),
      rank(own_rank),
      hosts(hosts_of(runtime.mesh, members)),
      ring(host_by_host(hosts)),
      layout(layout_of(runtime.mesh, members)),
      transports(runtime.mesh.transports_to(members)),
      recorder(name, runtime.call_clock, runtime.trace.get()) {
  runtime.log(LogLevel::info, "group {}: {} ranks on {} hosts, linked by {}", name, size(),
              layout.placement.hosts, transports);
}

void Roster::open_news() { news_ = &runtime.health.open(id); }

Port Roster::port(int peer, int channel) {
  runtime.health.note_contact(members[peer]);
  return open(peer, channel);
}

Port Roster::open(int peer, int channel) {
  const MeshMember& member = runtime.mesh.members[members[peer]];
  std::unique_ptr<transport::Channel>& opened = channels_[{peer, channel}];
  if (!opened) {
    opened = member.link->open(channel_id(id, channel));
    lookouts_.clear();
  }
  return {opened.get(), members[peer], is_mapped(member.transport)};
}

// Plans start from the first channel.
const std::vector<Port>& Roster::lookouts() {
  if (!lookouts_.empty()) return lookouts_;
  std::vector<Port> ports;
  for (int peer = 0; peer < size(); ++peer) {
    for (int channel = 0; channel < kMaxChannels && peer != rank; ++channel) {
      if (channel == 0 || channels_.contains({peer, channel})) ports.push_back(open(peer, channel));
    }
  }
  return lookouts_ = std::move(ports);
}

// A transport keeps a channel until both ends have closed it, and a peer may have used one that
// this rank has not, so those are opened only to be closed. The world's go with the transports.
void Roster::close_channels() noexcept {
  try {
    for (int peer = 0; peer < size() && id != kWorldId; ++peer) {
      for (int channel = 0; channel <= kPayloadChannel && peer != rank; ++channel) {
        open(peer, channel);
      }
    }
  } catch (const std::exception& error) {
    runtime.log(LogLevel::warn, "group {} leaves some memory in use: {}", name, error.what());
  }
  lookouts_.clear();
  channels_.clear();
}

}  // namespace ringfold::detail
