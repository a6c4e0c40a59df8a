#include "transports/cuda_ipc/wiring.hpp"

#include <algorithm>
#include <bit>

#include "base/errors.hpp"
#include "transports/cuda_ipc/geometry.hpp"
#include "transports/cuda_ipc/host_memory.hpp"

namespace ringfold::detail::device {
namespace {

// A bit for each channel.
using Channels = std::uint8_t;
static_assert(kChannels <= 8);

// By peer.
std::vector<Channels> channels_of(std::span<const Routine> routines, int rank, int size) {
  std::vector<Channels> channels(size, 1U << kTransferChannel);
  const auto note = [&](const std::vector<Operand>& operands, int channel) {
    for (const Operand& operand : operands) {
      if (operand.place == Place::peer) channels.at(operand.index) |= 1U << channel;
    }
  };
  for (const Routine& routine : routines) {
    for (const Lane& lane : routine.plan.lanes) {
      for (const Step& step : lane.steps) {
        note(step.sources, lane.channel);
        note(step.destinations, lane.channel);
      }
    }
  }
  channels[rank] = 0;
  return channels;
}

// A rank has one piece of memory for each path. Within it, the ends of the wires to one peer lie
// side by side, in whole pages, so that the peer can map them alone.
class Wirer {
 public:
  Wirer(const Party& party, Sharing& sharing, std::span<const Path> paths)
      : party_(party), sharing_(sharing), paths_(paths), offsets_(party.size()) {}

  Wiring run(const Geometry& geometry, std::span<const Routine> routines) {
    const std::vector<std::string> needs = party_.host_round([&](WireWriter& out) {
      channels_ = channels_of(routines, party_.rank(), party_.size());
      for (const Channels channels : channels_) out.value(channels);
      std::size_t ends = 0;
      for (int peer = 0; peer < party_.size(); ++peer) ends += ends_for(peer);
      out.value(ends);
    });
    wiring_.geometry = fit_budget(geometry, most_ends(needs));
    const std::vector<std::string> offers = party_.round([&](WireWriter& out) { offer(out); });
    party_.round([&](WireWriter&) {
      for (int peer = 0; peer < party_.size(); ++peer) {
        if (peer != party_.rank()) add_wires(peer, offers[peer]);
      }
    });
    return std::move(wiring_);
  }

 private:
  // That this rank holds. The proxy's end of a wire is also here.
  std::size_t ends_for(int peer) const {
    return std::popcount(channels_[peer]) * (paths_[peer] == Path::proxied ? 2 : 1);
  }
  std::size_t bytes_for(int peer) const {
    return in_pages(ends_for(peer) * wiring_.geometry.end_bytes());
  }

  std::size_t most_ends(const std::vector<std::string>& needs) const {
    std::size_t most = 0;
    for (int a = 0; a < party_.size(); ++a) {
      for (int b = 0; b < a; ++b) {
        if (needs[a].at(b) == needs[b].at(a)) continue;
        fail(ErrorCode::mismatch,
             "the plans of ranks {} and {} use different channels between them",
             party_.setup().world_ranks[b], party_.setup().world_ranks[a]);
      }
      WireReader in(std::string_view(needs[a]).substr(party_.size()));
      most = std::max(most, in.value<std::size_t>());
    }
    return most;
  }

  void offer(WireWriter& out) {
    for (const Path path : {Path::peer, Path::staged, Path::proxied}) {
      std::vector<int> peers;
      std::size_t bytes = 0;
      for (int peer = 0; peer < party_.size(); ++peer) {
        if (peer == party_.rank() || paths_[peer] != path) continue;
        peers.push_back(peer);
        offsets_[peer] = std::exchange(bytes, bytes + bytes_for(peer));
      }
      if (peers.empty()) continue;
      Sharing::Shared& memory = memory_of(path);
      if (path == Path::proxied) {
        memory.address = party_.holdings().own(allocate_host(bytes, "the proxy's mailboxes"));
      } else {
        memory = sharing_.share(path, bytes, peers, "mailboxes");
      }
    }
    out.value(memory_of(Path::peer).offer).value(memory_of(Path::staged).offer);
    for (const std::size_t offset : offsets_) out.value(offset);
  }

  std::byte* reach(int peer, std::string_view record) {
    WireReader in(record);
    const auto device = in.value<Offer>();
    const auto host = in.value<Offer>();
    for (int skipped = 0; skipped < party_.rank(); ++skipped) in.value<std::size_t>();
    return sharing_.reach(paths_[peer], peer, paths_[peer] == Path::peer ? device : host,
                          in.value<std::size_t>(), bytes_for(peer));
  }

  void add_wires(int peer, std::string_view record) {
    const bool proxied = paths_[peer] == Path::proxied;
    const std::size_t end_bytes = wiring_.geometry.end_bytes();
    std::byte* inbox = memory_of(paths_[peer]).address + offsets_[peer];
    std::byte* outbox = proxied ? inbox + ends_for(peer) / 2 * end_bytes : reach(peer, record);
    for (int channel = 0; channel < kChannels; ++channel) {
      if ((channels_[peer] >> channel & 1) == 0) continue;
      wiring_.wires.push_back({peer, channel, inbox, outbox, proxied});
      inbox += end_bytes;
      outbox += end_bytes;
    }
  }

  Sharing::Shared& memory_of(Path path) { return memory_[static_cast<std::size_t>(path)]; }

  const Party& party_;
  Sharing& sharing_;
  std::span<const Path> paths_;
  std::vector<Channels> channels_;
  std::array<Sharing::Shared, 3> memory_;
  // By peer, within the memory of its path.
  std::vector<std::size_t> offsets_;
  Wiring wiring_;
};

}  // namespace

Wiring make_wires(const Party& party, Sharing& sharing, std::span<const Path> paths,
                  const Geometry& geometry, std::span<const Routine> routines) {
  return Wirer(party, sharing, paths).run(geometry, routines);
}

}  // namespace ringfold::detail::device
