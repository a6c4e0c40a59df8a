// Random scripts of every kind of call on overlapping groups. All ranks follow the whole script, so
// each knows every group and every message; how it waits, and where its memory is, is its own
// choice.

#include <algorithm>
#include <deque>
#include <list>
#include <memory>

#include "tests/collectives/layouts.hpp"
#include "tests/collectives/trial.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

// A call in flight. The check owns the buffers.
struct Pending {
  std::function<void(const CallReport&)> check;
  Request request;
};

struct Message {
  int source;
  int destination;
  int tag;
  std::size_t count;
  std::uint32_t salt;
  // On its sender, unless that has dropped it.
  Pending send;

  std::vector<std::uint32_t> words() const {
    std::vector<std::uint32_t> all(count);
    for (std::uint32_t i = 0; i < count; ++i) all[i] = salt + i;
    return all;
  }
};

struct Team {
  // World ranks.
  std::vector<int> members;
  // Empty on the others.
  Communicator group;
  // Sent, and not yet asked for.
  std::list<Message> messages;

  int size() const { return static_cast<int>(members.size()); }
  bool is(int rank) const { return group && group.rank() == rank; }
};

class Script {
 public:
  Script(Context& context, std::uint64_t script_seed)
      : context_(context),
        world_(context.world()),
        shared_(script_seed),
        own_(script_seed + 1 + world_.rank()) {
    Team& all = teams_.emplace_back(Team{.group = world_});
    for (int rank = 0; rank < world_.size(); ++rank) all.members.push_back(rank);
  }

  void step() {
    if (own_() % 16 == 0) std::this_thread::sleep_for(std::chrono::microseconds(own_() % 3000));
    Team& team = teams_[shared_() % teams_.size()];
    const auto choice = shared_() % 16;
    if (choice == 0 || teams_.size() < 3) {
      if (teams_.size() < 14 && team.size() > 1) split(team);
    } else if (choice < 5) {
      send(team);
    } else if (choice < 8) {
      receive(team);
    } else {
      collective(team);
    }
    while (!pending_.empty() && (pending_.size() > 8 || own_() % 4 == 0)) finish_one();
  }

  // Sends that nobody has received are dropped.
  void finish() {
    while (!pending_.empty()) finish_one();
    for (Team& team : teams_) team.messages.clear();
    world_.barrier();
  }

 private:
  void split(Team& parent) {
    if (shared_() % 4 == 0) {
      teams_.push_back({parent.members, parent.group ? parent.group.duplicate() : Communicator()});
      return;
    }
    // Each is a key and a rank.
    std::vector<std::pair<int, int>> by_color[2];
    Communicator made;
    for (int rank = 0; rank < parent.size(); ++rank) {
      const int color = shared_() % 8 == 0 ? kNoColor : shared_() % 3 == 0 ? 1 : 0;
      const int key = static_cast<int>(shared_() % 5) - 2;
      if (color != kNoColor) by_color[color].emplace_back(key, rank);
      if (parent.is(rank)) made = parent.group.split(color, key);
    }
    for (auto& wishes : by_color) {
      if (wishes.empty()) continue;
      std::sort(wishes.begin(), wishes.end());
      Team& team = teams_.emplace_back();
      for (const auto& [key, rank] : wishes) {
        if (parent.is(rank)) {
          team.group = made;
          EXPECT(made.rank() == team.size() && made.size() == std::ssize(wishes));
        }
        team.members.push_back(parent.members[rank]);
      }
    }
  }

  void collective(Team& team) {
    const Form& form = kForms[shared_() % std::size(kForms)];
    Spec spec = random_spec(form, team.size(), shared_);
    const std::vector<std::string> algorithms = algorithms_for(form.collective);
    spec.algorithm = algorithms[shared_() % algorithms.size()];
    if (!team.group) return;
    const auto trial = std::make_shared<Trial>(spec, random_placing(own_, &context_), team.group);
    if (own_() % 3 == 0) {
      trial->run();
    } else {
      pending_.push_back({[trial](const CallReport&) { trial->check(); }, trial->start()});
    }
  }

  // Each source has tags of its own, so it is known which message an any-source receive takes.
  void send(Team& team) {
    constexpr std::size_t kMostWords[] = {1, 100, 8000, 200'000};
    const auto source = static_cast<int>(shared_() % team.size());
    const std::size_t most = kMostWords[shared_() % std::size(kMostWords)];
    Message& message = team.messages.emplace_back(
        Message{source, static_cast<int>(shared_() % team.size()),
                2 * source + static_cast<int>(shared_() % 2), shared_() % most,
                static_cast<std::uint32_t>(shared_())});
    if (!team.is(source)) return;
    const auto words = std::make_shared<std::vector<std::uint32_t>>(message.words());
    Allocation allocated = context_.allocate(own_() % 2 == 0 ? 4 * message.count : 0);
    std::span<std::uint32_t> data = *words;
    if (allocated.size() != 0) {
      data = allocated.as<std::uint32_t>();
      std::ranges::copy(*words, data.begin());
    }
    Request request =
        team.group.send_async(data, message.destination, message.tag, {.timeout = 1h});
    if (own_() % 4 != 0) {
      message.send = {[words, allocated](const CallReport&) {}, std::move(request)};
    }
  }

  void receive(Team& team) {
    if (team.messages.empty()) return;
    const Message& wish = *std::next(team.messages.begin(),
                                     static_cast<std::ptrdiff_t>(shared_() % team.messages.size()));
    const auto wildcard = shared_() % 4;
    const int source = wildcard == 0 ? kAnySource : wish.source;
    const int tag = wildcard == 1 ? kAnyTag : wish.tag;
    const auto oldest = std::ranges::find_if(team.messages, [&](const Message& message) {
      return message.source == wish.source && message.destination == wish.destination &&
             (tag == kAnyTag || message.tag == tag);
    });
    if (team.is(oldest->destination)) {
      const auto words = std::make_shared<std::vector<std::uint32_t>>(oldest->count + own_() % 3);
      const auto check = [words, expected = oldest->words(), from = oldest->source,
                          with = oldest->tag](const CallReport& report) mutable {
        EXPECT(report.source == from && report.tag == with && report.count == expected.size());
        expected.resize(words->size());
        EXPECT(*words == expected);
      };
      if (own_() % 3 == 0) {
        auto now = check;
        now(team.group.receive(*words, source, tag));
      } else {
        pending_.push_back({check, team.group.receive_async(*words, source, tag)});
      }
    }
    if (oldest->send.check) pending_.push_back(std::move(oldest->send));
    team.messages.erase(oldest);
  }

  void finish_one() {
    const auto chosen =
        std::next(pending_.begin(), static_cast<std::ptrdiff_t>(own_() % pending_.size()));
    if (own_() % 4 == 0) await([&] { return chosen->request.test(); });
    chosen->check(chosen->request.wait());
    pending_.erase(chosen);
  }

  Context& context_;
  Communicator world_;
  Random shared_;
  Random own_;
  std::deque<Team> teams_;
  std::list<Pending> pending_;
};

TEST_CASE("random calls on overlapping groups agree with the reference") {
  Random seeds(seed());
  for (int round = 0; round < (long_run() ? 20 : kSanitized ? 1 : 2); ++round) {
    for (const Layout& layout : all_layouts()) {
      const std::uint64_t script_seed = seeds();
      check_contexts(2 + static_cast<int>(seeds() % 6), layout, [&](Context& context) {
        Script script(context, script_seed);
        for (int step = 0; step < 400; ++step) script.step();
        script.finish();
      });
    }
  }
}

}  // namespace
}  // namespace ringfold::test
