#include "engine/mesh.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "base/clock.hpp"
#include "base/errors.hpp"
#include "base/system.hpp"
#include "base/wire.hpp"
#include "bootstrap/exchange.hpp"
#include "engine/host_load.hpp"
#include "engine/settings.hpp"
#include "transports/shm/shm.hpp"
#include "transports/tcp/tcp.hpp"

namespace ringfold::detail {
namespace {

// All ranks are known to be present when they connect, so a long wait means an unreachable one.
constexpr std::chrono::milliseconds kConnectTimeout = std::chrono::seconds(60);

constexpr TransportKind kKinds[] = {
    {"shm", "shared memory, within one host", true, make_shm_transport},
    {"tcp", "TCP over IPv4 or IPv6", false, make_tcp_transport},
};

// What all ranks must have in common, by the name that the user knows.
std::vector<std::pair<std::string_view, std::string_view>> shared_facts(const Settings& settings) {
  return {{"ringfold version", RINGFOLD_VERSION},
          {"RINGFOLD_TRANSPORT", settings.transport},
          {"RINGFOLD_ALGORITHM", settings.algorithm},
          {"RINGFOLD_REPRODUCIBLE", settings.reproducible ? "1" : "0"}};
}

// One rank's account of connecting by one transport.
struct Verdict {
  // Peers that it was to reach and did not.
  std::vector<int> missed;
  std::string first_reason;
  // It could not make the transport at all, so the fault is not its peers'.
  bool unable = false;
};

class MeshBuilder {
 public:
  MeshBuilder(Exchange& exchange, const Settings& settings)
      : exchange_(exchange),
        settings_(settings),
        log_(settings.log_level, exchange.rank()),
        size_(exchange.size()),
        mesh_{.rank = exchange.rank(), .members = std::vector<Member>(size_)} {}

  Mesh build() && {
    introduce();
    const bool forced = transport_named(settings_.transport) != nullptr;
    for (const TransportKind& kind : kKinds) {
      if (size_ == 1) break;
      if (forced && kind.name != settings_.transport) continue;
      if (forced && kind.mapped) require_one_host(kind);
      const bool last_resort = forced || &kind == std::end(kKinds) - 1;
      const bool missed_none = settle(kind, connect(kind), last_resort);
      if (missed_none && (!kind.mapped || host_count_ == 1)) break;
    }
    return std::move(mesh_);
  }

 private:
  void introduce() {
    fill_random(setup_.job_id);
    WireWriter card;
    for (const auto& [name, value] : shared_facts(settings_)) card.text(value);
    card.value(setup_.job_id)
        .text(host_identity() + "/" + settings_.host_id)
        .text(host_name())
        .text(own_processor_record());
    const std::vector<std::string> cards = exchange_.all_gather(card.bytes());

    std::map<std::string_view, int> hosts;
    // Hosts that are network namespaces of one machine share its processors.
    std::map<std::string_view, std::vector<std::string>> machines;
    std::vector<std::string_view> machine_of;
    for (int rank = 0; rank < size_; ++rank) {
      WireReader reader(cards[rank]);
      check_agreement(rank, reader, WireReader(cards[0]));
      const auto job_id = reader.value<decltype(setup_.job_id)>();
      if (rank == 0) setup_.job_id = job_id;
      const std::string_view identity = reader.text();
      mesh_.members[rank].host = hosts.try_emplace(identity, hosts.size()).first->second;
      mesh_.members[rank].host_name = reader.text();
      machine_of.push_back(identity.substr(0, identity.find('/')));
      machines[machine_of.back()].emplace_back(reader.text());
    }
    for (const auto& [machine, records] : machines) {
      const double crowd = crowding(records);
      for (int rank = 0; rank < size_; ++rank) {
        if (machine_of[rank] == machine) mesh_.members[rank].crowding = crowd;
      }
    }
    host_count_ = hosts.size();
    setup_.rank = mesh_.rank;
    setup_.size = size_;
  }

  void check_agreement(int rank, WireReader& card, WireReader first) const {
    for (const auto& [name, own] : shared_facts(settings_)) {
      const std::string_view theirs = card.text();
      const std::string_view expected = first.text();
      if (theirs != expected) {
        blame(ErrorCode::mismatch, rank, "has {} {} where rank 0 has {}; make them the same", name,
              theirs, expected);
      }
    }
  }

  void require_one_host(const TransportKind& kind) const {
    for (int rank = 1; rank < size_; ++rank) {
      if (mesh_.members[rank].host == mesh_.members[0].host) continue;
      blame(
          ErrorCode::unsupported, rank,
          "(on {}) has another host, network namespace or host id than rank 0, so the {} transport "
          "cannot link them; use auto",
          mesh_.members[rank].host_name, kind.name);
    }
  }

  bool wants(const TransportKind& kind, int peer) const {
    const Member& member = mesh_.members[peer];
    return peer != mesh_.rank && member.link == nullptr &&
           (!kind.mapped || member.host == mesh_.members[mesh_.rank].host);
  }

  // Leaves the links in `attempt_`, to be kept if the other ends have them too.
  Verdict connect(const TransportKind& kind) {
    std::unique_ptr<transport::Transport> made;
    WireWriter offer;
    try {
      if (!kind.mapped) setup_.host_address = exchange_.host_address();
      made = kind.make(setup_);
      offer.value(true).text(made->address());
    } catch (const Error& error) {
      offer.value(false).text(fmt::format("rank {} cannot use it: {}", mesh_.rank, error.what()));
    }
    const std::vector<std::string> offers = exchange_.all_gather(offer.bytes());

    Verdict verdict{.unable = !made};
    const auto miss = [&](int peer, std::string_view reason) {
      if (verdict.missed.empty()) verdict.first_reason = reason;
      verdict.missed.push_back(peer);
    };
    std::vector<transport::Peer> peers;
    for (int peer = 0; peer < size_; ++peer) {
      if (!wants(kind, peer)) continue;
      WireReader reader(offers[made ? peer : mesh_.rank]);
      if (reader.value<std::uint8_t>() != 0) {
        peers.push_back({peer, std::string(reader.text())});
      } else {
        miss(peer, reader.text());
      }
    }
    attempt_.assign(size_, nullptr);
    if (peers.empty()) return verdict;

    const std::vector<transport::Connection> connections =
        made->connect(peers, deadline_after(std::min(settings_.timeout, kConnectTimeout)));
    for (std::size_t i = 0; i < peers.size(); ++i) {
      attempt_[peers[i].rank] = connections[i].link;
      if (connections[i].link == nullptr) miss(peers[i].rank, connections[i].failure);
    }
    mesh_.transports.push_back(std::move(made));
    return verdict;
  }

  // Shares the verdicts, so that both ends of a pair fall back together. Returns whether no rank
  // missed a peer.
  bool settle(const TransportKind& kind, const Verdict& own, bool last_resort) {
    std::string missed((own.missed.empty() ? 0 : size_ + 7) / 8, '\0');
    for (const int peer : own.missed) {
      missed[peer / 8] = static_cast<char>(missed[peer / 8] | 1 << peer % 8);
    }
    const std::vector<std::string> verdicts = exchange_.all_gather(
        WireWriter().text(missed).text(own.first_reason).value(own.unable).bytes());

    if (kind.mapped) {
      for (Member& member : mesh_.members) member.mapped = true;
    }
    bool missed_none = true;
    for (int rank = 0; rank < size_; ++rank) {
      WireReader reader(verdicts[rank]);
      const std::string_view bits = reader.text();
      const std::string_view reason = reader.text();
      const bool unable = reader.value<std::uint8_t>() != 0;
      for (int peer = 0; peer < std::min<int>(size_, 8 * static_cast<int>(bits.size())); ++peer) {
        if ((bits[peer / 8] >> peer % 8 & 1) == 0) continue;
        if (last_resort) {
          const int culprit = unable ? rank : peer;
          blame(ErrorCode::peer_failed, culprit, "(on {}) cannot be reached from rank {} by {}: {}",
                mesh_.members[culprit].host_name, unable ? peer : rank, kind.name, reason);
        }
        if (std::exchange(missed_none, false) && rank == mesh_.rank) {
          log_(LogLevel::warn, "{} does not reach rank {}, so a slower transport will: {}",
               kind.name, peer, reason);
        }
        mesh_.members[rank].mapped = mesh_.members[peer].mapped = false;
        if (peer == mesh_.rank) attempt_[rank] = nullptr;
      }
    }
    for (int peer = 0; peer < size_; ++peer) {
      if (attempt_[peer] == nullptr) continue;
      mesh_.members[peer].link = attempt_[peer];
      mesh_.members[peer].kind = &kind;
    }
    return missed_none;
  }

  Exchange& exchange_;
  const Settings& settings_;
  Log log_;
  int size_;
  Mesh mesh_;
  transport::Setup setup_;
  std::size_t host_count_ = 1;
  std::vector<transport::Link*> attempt_;
};

}  // namespace

std::span<const TransportKind> transport_kinds() { return kKinds; }

const TransportKind* transport_named(std::string_view name) {
  for (const TransportKind& kind : kKinds) {
    if (kind.name == name) return &kind;
  }
  return nullptr;
}

std::string_view joined_names(std::span<const std::string_view> names) {
  std::string joined;
  for (const std::string_view name : names) joined.append(joined.empty() ? "" : "+").append(name);
  static std::mutex mutex;
  static auto* const known = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return *known->insert(joined.empty() ? "none" : joined).first;
}

std::string_view Mesh::transports_to(std::span<const int> ranks) const {
  std::vector<std::string_view> names;
  for (const TransportKind& kind : kKinds) {
    const auto uses_it = [&](int peer) { return members[peer].kind == &kind; };
    if (std::any_of(ranks.begin(), ranks.end(), uses_it)) names.push_back(kind.name);
  }
  return joined_names(names);
}

void Mesh::notice_departures() const {
  for (const auto& transport : transports) {
    transport->arm();
    transport->disarm();
  }
}

Mesh connect_mesh(Exchange& exchange, const Settings& settings) {
  try {
    return MeshBuilder(exchange, settings).build();
  } catch (...) {
    const Error error = current_error();
    exchange.abandon(error);
    throw Error(error);
  }
}

}  // namespace ringfold::detail
