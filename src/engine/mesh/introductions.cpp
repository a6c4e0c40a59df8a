#include "engine/mesh/introductions.hpp"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "base/errors.hpp"
#include "base/system.hpp"
#include "base/wire.hpp"
#include "bootstrap/exchange.hpp"
#include "engine/mesh/host_load.hpp"
#include "engine/settings/settings.hpp"
#include "engine/settings/transport_kinds.hpp"

namespace ringfold::detail {
namespace {

// What all ranks must have in common, by the name that the user knows.
using Facts = std::vector<std::pair<std::string_view, std::string>>;

Facts shared_facts(const Settings& settings) {
  const std::string transports = fmt::format("{}", fmt::join(settings.transports, ","));
  return {{"ringfold version", RINGFOLD_VERSION},
          {"RINGFOLD_TRANSPORT", transports.empty() ? std::string(kAuto) : transports},
          {"RINGFOLD_ALGORITHM", std::string(settings.algorithm)},
          {"RINGFOLD_REPRODUCIBLE", settings.reproducible ? "1" : "0"},
          // Each end of a connection counts on the pace of the other's keepalives.
          {"RINGFOLD_LINK_TIMEOUT", settings.link_timeout == kNoTimeout
                                        ? "never"
                                        : fmt::format("{}ms", settings.link_timeout.count())}};
}

// Each rank draws one, and rank 0's counts. The seed passes only where members alone can read.
struct Draw {
  Nonce job_id{};
  Secret seed{};
};

// Made from what is never sent too, if the ranks have any such thing.
Secret derive(std::string_view purpose, const Draw& draw, const Exchange& exchange,
              const Settings& settings) {
  return keyed_hash(exchange.key(), purpose, WireWriter().value(draw).text(settings.token).bytes());
}

std::string own_card(const Exchange& exchange, const Settings& settings) {
  WireWriter card;
  for (const auto& [name, value] : shared_facts(settings)) card.text(value);
  Draw draw;
  fill_random(std::as_writable_bytes(std::span(&draw, 1)));
  card.value(draw).value(derive("token", draw, exchange, settings));
  std::string wishes;
  for (const std::string_view transport : kHostTransports) {
    wishes.push_back(worth_trying(transport, exchange) ? 1 : 0);
  }
  card.text(wishes).text(host_identity()).text(settings.host_id);
  return card.text(host_name()).text(own_processor_record()).bytes();
}

void check_agreement(const Facts& facts, int rank, WireReader& card, WireReader first) {
  for (const auto& [name, own] : facts) {
    const std::string_view theirs = card.text();
    const std::string_view expected = first.text();
    if (theirs != expected) {
      blame(ErrorCode::mismatch, rank, "has {} {} where rank 0 has {}; make them the same", name,
            theirs, expected);
    }
  }
}

}  // namespace

Introductions introduce(Exchange& exchange, const Settings& settings) {
  const std::vector<std::string> cards = exchange.all_gather(own_card(exchange, settings));
  Introductions job{.members = std::vector<MeshMember>(cards.size())};

  const Facts facts = shared_facts(settings);
  std::map<std::pair<std::string_view, std::string_view>, int> hosts;
  // Hosts that are network namespaces of one machine share its processors.
  std::map<std::string_view, std::vector<std::string>> records_by_machine;
  std::vector<std::string_view> machines;
  for (int rank = 0; rank < exchange.size(); ++rank) {
    WireReader card(cards[rank]);
    check_agreement(facts, rank, card, WireReader(cards[0]));
    const auto draw = card.value<Draw>();
    if (!same_secret(card.value<Secret>(), derive("token", draw, exchange, settings))) {
      blame(ErrorCode::mismatch, rank == 0 ? exchange.rank() : rank,
            "has another RINGFOLD_TOKEN than rank 0; make them the same");
    }
    if (rank == 0) {
      job.job_id = draw.job_id;
      job.secret = derive("job", draw, exchange, settings);
    }
    job.wishes.emplace_back(card.text()).resize(std::size(kHostTransports));
    const std::string_view identity = card.text();
    job.members[rank].host = hosts.try_emplace({identity, card.text()}, hosts.size()).first->second;
    job.members[rank].host_name = card.text();
    machines.push_back(identity.substr(0, identity.find('/')));
    records_by_machine[machines.back()].emplace_back(card.text());
  }

  job.one_network = hosts.begin()->first.first == hosts.rbegin()->first.first;

  std::map<std::string_view, double> crowds;
  for (const auto& [machine, records] : records_by_machine) crowds[machine] = crowding(records);
  for (int rank = 0; rank < exchange.size(); ++rank) {
    job.members[rank].crowding = crowds[machines[rank]];
  }
  return job;
}

}  // namespace ringfold::detail
