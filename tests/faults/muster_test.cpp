// The agreement on survivors, under every order of events that a seed can find.

#include "engine/health/muster.hpp"

#include <deque>
#include <random>

#include "tests/support/catch.hpp"
#include "tests/support/ranks.hpp"

namespace ringfold::test {
namespace {

using detail::Ballot;
using detail::Muster;
using detail::Standing;
using Outcome = Muster::Outcome;

struct Player {
  Muster muster;
  // The event at which these happen, if ever.
  int dies_at = -1;
  int stops_at = -1;
  bool started = false;
  bool dead = false;
  bool stopped = false;
  int times_out = 0;
  // By sender.
  std::vector<std::deque<Ballot>> mail;
  std::vector<bool> missed;

  bool runs() const { return !dead && !stopped && muster.outcome() == Outcome::open; }
};

class Simulation {
 public:
  Simulation(const std::vector<int>& hosts, std::uint64_t seed) : hosts_(hosts), random_(seed) {
    const int size = static_cast<int>(hosts.size());
    for (int rank = 0; rank < size; ++rank) {
      players.push_back({.muster = {rank, hosts, false},
                         .mail = std::vector<std::deque<Ballot>>(size),
                         .missed = std::vector<bool>(size)});
    }
  }

  // A timeout is long, so it comes only when nothing else can happen. Stopped ranks resume last.
  void run() {
    for (const bool resumed : {false, true}) {
      for (Player& player : players) player.stopped &= !resumed;
      while (any_event() || time_out()) REQUIRE(++events_ < 100'000);
    }
  }

  int below(std::ptrdiff_t limit) { return static_cast<int>(random_() % limit); }

  std::vector<Player> players;
  int cut_at = -1;

 private:
  bool is_cut(int a, int b) const {
    return cut_at >= 0 && events_ >= cut_at && hosts_[a] != hosts_[b];
  }

  void strike() {
    for (int rank = 0; rank < std::ssize(players); ++rank) {
      Player& victim = players[rank];
      victim.stopped |= victim.stops_at == events_;
      if (victim.dies_at != events_ || !victim.runs()) continue;
      victim.dead = true;
      // What it had not flushed is lost.
      for (Player& other : players)
        other.mail[rank].resize(below(std::ssize(other.mail[rank]) + 1));
    }
  }

  bool any_event() {
    strike();
    std::vector<std::pair<int, int>> possible;
    for (int rank = 0; rank < std::ssize(players); ++rank) {
      const Player& player = players[rank];
      for (int peer = 0; peer < std::ssize(players) && player.runs(); ++peer) {
        const bool lost = (players[peer].dead || is_cut(rank, peer)) && !player.missed[peer];
        if (peer == rank ? !player.started
                         : player.started && (lost || !player.mail[peer].empty())) {
          possible.emplace_back(rank, peer);
        }
      }
    }
    if (possible.empty()) return false;
    const auto [rank, peer] = possible[below(std::ssize(possible))];
    Player& player = players[rank];
    player.started = true;
    if (!player.mail[peer].empty()) {
      player.muster.hear(peer, player.mail[peer].front());
      player.mail[peer].pop_front();
      player.times_out = 0;
    } else if (peer != rank) {
      player.missed[peer] = true;
      player.muster.lose(peer, is_cut(rank, peer) ? Standing::given_up : Standing::ended);
    }
    step(rank);
    return true;
  }

  // That of the rank which has waited longest.
  bool time_out() {
    int first = -1;
    for (int rank = 0; rank < std::ssize(players); ++rank) {
      if (!players[rank].runs()) continue;
      const int lead = first < 0 ? 1 : players[first].times_out - players[rank].times_out;
      if (lead > 0 || (lead == 0 && below(2) == 0)) first = rank;
    }
    if (first < 0) return false;
    players[first].muster.run_out_of_patience(++players[first].times_out);
    step(first);
    return true;
  }

  void step(int rank) {
    if (!players[rank].muster.step()) return;
    for (int peer = 0; peer < std::ssize(players); ++peer) {
      if (peer != rank && !is_cut(rank, peer)) {
        players[peer].mail[rank].push_back(players[rank].muster.ballot());
      }
    }
  }

  std::vector<int> hosts_;
  std::mt19937_64 random_;
  int events_ = 0;
};

// The group of all that have one, which must be the same.
std::vector<int> agreed_survivors(const Simulation& simulation) {
  std::vector<int> survivors;
  for (const Player& player : simulation.players) {
    if (player.muster.outcome() != Outcome::agreed) continue;
    if (survivors.empty()) survivors = player.muster.ballot().survivors;
    if (player.muster.ballot().survivors != survivors) FAIL("two ranks got different groups");
  }
  return survivors;
}

std::uint64_t trials() { return long_run() ? 100'000 : kSanitized ? 300 : 2000; }

TEST_CASE("survivors agree, and keep every sound rank, whoever dies or stops whenever") {
  for (std::uint64_t trial = 0; trial < trials(); ++trial) {
    const int size = 1 + static_cast<int>(trial % 7);
    INFO("trial " << trial);
    Simulation simulation(std::vector<int>(size), seed() + trial);
    for (Player& player : simulation.players) {
      const int moment = simulation.below(2) == 0 ? 0 : simulation.below(2 * size * size);
      if (simulation.below(3) == 0)
        (simulation.below(3) == 0 ? player.stops_at : player.dies_at) = moment;
    }
    simulation.run();
    const std::vector<int> survivors = agreed_survivors(simulation);
    for (int rank = 0; rank < size; ++rank) {
      const Player& player = simulation.players[rank];
      const bool survives = std::count(survivors.begin(), survivors.end(), rank) != 0;
      const bool sound = !player.dead && player.stops_at < 0;
      if (sound && (!survives || player.muster.outcome() != Outcome::agreed)) FAIL("lost " << rank);
      if (player.dies_at == 0 && survives) FAIL("kept " << rank);
    }
  }
}

// Those that have gone on would leave this rank out of their next group if it took longer.
TEST_CASE("a proposal's holder waits one timeout for a new leader that never takes the lead") {
  const bool leads = GENERATE(false, true);
  const std::vector<Standing> all_present(3);
  Muster muster(2, {0, 0, 0}, false);
  muster.hear(1, {.leader = 0, .standings = all_present});
  muster.hear(0, {.proposer = 0, .standings = all_present, .survivors = {0, 1, 2}});
  muster.step();
  muster.lose(0, Standing::ended);
  muster.step();
  REQUIRE(muster.ballot().leader == 1);
  if (leads) muster.hear(1, {.leader = 1, .standings = all_present});
  muster.run_out_of_patience(1);
  muster.step();
  CHECK(muster.outcome() == (leads ? Outcome::open : Outcome::agreed));
}

TEST_CASE("when the network breaks, only the larger side goes on") {
  for (std::uint64_t trial = 0; trial < trials(); ++trial) {
    const int size = 2 + static_cast<int>(trial % 6);
    INFO("trial " << trial);
    std::vector<int> hosts(size);
    for (int rank = 0; rank < size; ++rank) hosts[rank] = static_cast<int>(trial / 6 >> rank & 1);
    Simulation simulation(hosts, seed() + trial);
    simulation.cut_at = simulation.below(2) == 0 ? 0 : simulation.below(2 * size * size);
    simulation.run();
    const std::vector<int> survivors = agreed_survivors(simulation);
    if (simulation.cut_at != 0) continue;
    const auto with_first = std::count(hosts.begin(), hosts.end(), hosts[0]);
    const int winner = 2 * with_first >= size ? hosts[0] : 1 - hosts[0];
    std::vector<int> expected;
    for (int rank = 0; rank < size; ++rank) {
      if (hosts[rank] == winner) expected.push_back(rank);
    }
    if (survivors != expected) FAIL("the wrong side went on");
  }
}

}  // namespace
}  // namespace ringfold::test
