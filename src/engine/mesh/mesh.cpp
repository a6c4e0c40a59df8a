#include "engine/mesh/mesh.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/clock.hpp"
#include "base/errors.hpp"
#include "base/wire.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/interfaces.hpp"
#include "engine/mesh/introductions.hpp"
#include "engine/mesh/pairing.hpp"
#include "engine/settings/settings.hpp"
#include "engine/settings/transport_kinds.hpp"

namespace ringfold::detail {
namespace {

// A rank that is dialled has been there since start-up, so a long wait means an unreachable one.
constexpr std::chrono::milliseconds kConnectTimeout = std::chrono::seconds(60);

// Ranks that are through wait for the others, and must not time out before the fallback.
std::chrono::milliseconds connect_timeout(const Settings& settings) {
  return std::clamp(settings.timeout / 2, std::chrono::milliseconds(1), kConnectTimeout);
}

// However the ranks of one host have met, they open nothing to the outside unless told to.
std::string address_to_offer(const Exchange& exchange, const Settings& settings, bool one_network) {
  std::string found = exchange.host_address();
  if (!one_network || !settings.interface_name.empty()) return found;
  const std::optional<SocketAddress> address = parse_address(found);
  return address && address->is_loopback() ? found : loopback_addresses().front().host();
}

std::vector<int> hosts_of(const std::vector<MeshMember>& members) {
  std::vector<int> hosts;
  hosts.reserve(members.size());
  for (const MeshMember& member : members) hosts.push_back(member.host);
  return hosts;
}

class MeshBuilder {
 public:
  MeshBuilder(Exchange& exchange, const Settings& settings, Introductions job)
      : exchange_(exchange),
        settings_(settings),
        log_(settings.log_level, exchange.rank()),
        size_(exchange.size()),
        wishes_(std::move(job.wishes)),
        mesh_{.rank = exchange.rank(), .members = std::move(job.members)},
        setup_{.rank = mesh_.rank,
               .size = size_,
               .job_id = job.job_id,
               .secret = job.secret,
               .host_address = address_to_offer(exchange, settings, job.one_network),
               .connect_timeout = connect_timeout(settings),
               .link_timeout = settings.link_timeout},
        pairing_(hosts_of(mesh_.members)) {}

  Mesh build() && {
    std::vector<std::string> forced = settings_.transports;
    std::erase(forced, kDeviceTransport);
    if (forced.empty()) try_the_usual();
    if (forced.size() == 1 && is_mapped(forced.front())) require_one_host(forced.front());
    for (const std::string& name : forced) {
      if (rounds_ == 0 || !pairing_.complete()) try_transport(name, std::vector<bool>(size_, true));
    }
    if (!pairing_.complete()) throw Error(last_failure_.value());
    for (const std::string& fallback : fallbacks_) log_(LogLevel::warn, "{}", fallback);
    return std::move(mesh_);
  }

 private:
  // Why a transport does not link a pair.
  struct Failure {
    int culprit;
    int other;
    std::string_view reason;
    // The culprit could not make the transport at all.
    bool unable = false;
  };

  void try_the_usual() {
    for (std::size_t kind = 0; kind < std::size(kHostTransports) && !pairing_.complete(); ++kind) {
      std::vector<bool> willing(size_);
      for (int rank = 0; rank < size_; ++rank) willing[rank] = wishes_[rank][kind] != 0;
      if (std::ranges::count(willing, true) > 1) try_transport(kHostTransports[kind], willing);
    }
  }

  void require_one_host(std::string_view name) const {
    for (int rank = 1; rank < size_; ++rank) {
      if (mesh_.members[rank].host == mesh_.members[0].host) continue;
      blame(ErrorCode::unsupported, rank,
            "(on {}) has another host, network namespace or host id than rank 0, so the {} "
            "transport cannot link them; use auto",
            mesh_.members[rank].host_name, name);
    }
  }

  void try_transport(std::string_view name, const std::vector<bool>& willing) {
    std::unique_ptr<transport::Transport> made;
    const std::vector<std::string> offers =
        exchange_.all_gather(willing[mesh_.rank] ? offer(name, made) : std::string());

    std::vector<bool> able(size_);
    std::vector<std::string_view> texts(size_);
    std::optional<Failure> failure;
    for (int rank = 0; rank < size_; ++rank) {
      if (!willing[rank]) continue;
      WireReader reader(offers[rank]);
      able[rank] = reader.value<std::uint8_t>() != 0;
      texts[rank] = reader.text();
      if (able[rank] || failure) continue;
      if (size_ == 1) fail(ErrorCode::unsupported, "{} cannot be used: {}", name, texts[rank]);
      const int other = neglected_by(name, rank);
      if (other != Pairing::kUnlinked) failure = {rank, other, texts[rank], true};
    }
    pairing_.begin_round(is_mapped(name), able);

    std::vector<transport::Link*> links(size_);
    const std::vector<std::string> verdicts =
        exchange_.all_gather(connect(made.get(), texts, links));
    for (int rank = 0; rank < size_; ++rank) {
      for (WireReader verdict(verdicts[rank]); !verdict.done();) {
        const auto peer = static_cast<int>(verdict.value<std::uint32_t>() % size_);
        const std::string_view reason = verdict.text();
        pairing_.note_failure(rank, peer);
        if (!failure) failure = {peer, rank, reason};
      }
    }
    if (failure) record(name, *failure);
    keep(name, std::move(made), links);
  }

  std::string offer(std::string_view name, std::unique_ptr<transport::Transport>& made) {
    try {
      made = name == kMpiTransport ? exchange_.make_transport(setup_)
                                   : transport_module(name, settings_.module_path).make(setup_);
      return WireWriter().value(true).text(made->address()).bytes();
    } catch (const std::exception&) {
      made.reset();
      return WireWriter().value(false).text(current_error().what()).bytes();
    }
  }

  // A rank that this transport should have linked to `rank`, or Pairing::kUnlinked.
  int neglected_by(std::string_view name, int rank) const {
    if (!is_mapped(name)) return pairing_.stranger_to(rank);
    for (int other = 0; other < size_; ++other) {
      if (other != rank && mesh_.members[other].host == mesh_.members[rank].host) return other;
    }
    return Pairing::kUnlinked;
  }

  // Returns the peers that were missed, the first with its reason.
  std::string connect(transport::Transport* made, const std::vector<std::string_view>& addresses,
                      std::vector<transport::Link*>& links) const {
    std::vector<transport::Peer> peers;
    for (int peer = 0; peer < size_; ++peer) {
      if (!pairing_.tries(mesh_.rank, peer)) continue;
      peers.push_back({peer, std::string(addresses[peer]), pairing_.proves(mesh_.rank, peer)});
    }
    if (peers.empty()) return {};
    const std::vector<transport::Connection> connections =
        made->connect(peers, deadline_after(setup_.connect_timeout));
    WireWriter missed;
    for (std::size_t i = 0; i < peers.size(); ++i) {
      links[peers[i].rank] = connections.at(i).link;
      if (connections[i].link != nullptr) continue;
      const bool first = missed.bytes().empty();
      missed.value(peers[i].rank).text(first ? connections[i].failure : "");
    }
    return missed.bytes();
  }

  void record(std::string_view name, const Failure& failure) {
    const std::string text =
        fmt::format("rank {} (on {}) cannot be reached from rank {} by {}: {}", failure.culprit,
                    mesh_.members[failure.culprit].host_name, failure.other, name, failure.reason);
    const char* advice = failure.unable || is_mapped(name)
                             ? ""
                             : "; check the firewall, or choose an interface with RINGFOLD_IFNAME";
    last_failure_.emplace(ErrorCode::peer_failed, text + advice, failure.culprit);
    if (failure.other == mesh_.rank) fallbacks_.push_back(text + "; a slower transport is used");
  }

  void keep(std::string_view name, std::unique_ptr<transport::Transport> made,
            const std::vector<transport::Link*>& links) {
    const int round = rounds_++;
    for (int rank = 0; rank < size_ && is_mapped(name); ++rank) {
      bool& mapped = mesh_.members[rank].mapped = true;
      for (int other = 0; other < size_ && mapped; ++other) {
        mapped = other == rank || mesh_.members[other].host != mesh_.members[rank].host ||
                 pairing_.round_of(rank, other) == round;
      }
    }
    const std::string_view lasting_name = joined_names({&name, 1});
    for (int peer = 0; peer < size_; ++peer) {
      if (links[peer] == nullptr || pairing_.round_of(mesh_.rank, peer) != round) continue;
      mesh_.members[peer].link = links[peer];
      mesh_.members[peer].transport = lasting_name;
      if (made) mesh_.transports.push_back(std::move(made));
    }
  }

  Exchange& exchange_;
  const Settings& settings_;
  Log log_;
  int size_;
  std::vector<std::string> wishes_;
  Mesh mesh_;
  transport::Setup setup_;
  Pairing pairing_;
  int rounds_ = 0;
  std::optional<Error> last_failure_;
  // Logged only if the job starts after all.
  std::vector<std::string> fallbacks_;
};

}  // namespace

std::string_view Mesh::transports_to(std::span<const int> ranks) const {
  std::vector<std::string_view> names;
  for (const int peer : ranks) {
    const std::string_view name = members[peer].transport;
    if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  std::ranges::sort(names, {}, [](auto name) { return std::ranges::find(kHostTransports, name); });
  return joined_names(names);
}

bool Mesh::works_in_background() const {
  return std::ranges::all_of(transports,
                             [](const auto& one) { return one->works_in_background(); });
}

void Mesh::notice_departures() const {
  for (const auto& transport : transports) {
    transport->arm();
    transport->disarm();
  }
}

Mesh connect_mesh(Exchange& exchange, const Settings& settings) {
  try {
    return MeshBuilder(exchange, settings, introduce(exchange, settings)).build();
  } catch (...) {
    const Error error = current_error();
    exchange.abandon(error);
    throw Error(error);
  }
}

}  // namespace ringfold::detail
