#include "tests/transports/cuts.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tests/support/two_hosts.hpp"
#include "tests/transports/letters.hpp"

namespace ringfold::test {
namespace {

using namespace std::chrono_literals;

// One pair of ranks each.
enum State {
  idle,
  sent_after_cut,
  window_closed,
  dialled_while_stopped,
  dialled_after_cut,
  states
};

bool is_stopped(pid_t process) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), status);
  return status.find(") T ") != std::string::npos;
}

// As the engine, which never sleeps for long.
bool wait_for(Rank& me, Clock::duration time, const Condition& done) {
  for (const Clock::time_point end = Clock::now() + time; !done();) {
    if (Clock::now() > end) return false;
    if (!me.transport().progress()) me.sleep(done, 100ms);
  }
  return true;
}

void watch(Rank& me, State state, transport::Link& link, const TwoHosts& hosts) {
  std::vector<ChannelPtr> channels;
  const auto send_much = [&](int count) {
    for (int i = 0; i < count; ++i) {
      Channel& channel = *channels.emplace_back(link.open(2 + channels.size()));
      while (try_send(channel, {1, kMaxMessageBytes})) continue;
    }
  };
  const Condition gone = [&] { return !link.gone().empty(); };

  if (state == window_closed || state == dialled_while_stopped) send_much(8);
  // By then the probes of a closed window are further apart than the timeout.
  wait_for(me, long_run() ? 150s : 5500ms, gone);
  expect(!gone(), fmt::format("a living peer, not one that {}", link.gone()), __FILE__, __LINE__);
  EXPECT(channels.empty() || !channels.back()->flushed());

  me.show(1);
  for (int other = 0; other < states; ++other) await([&] { return me.shown_by(other) >= 1; });
  if (me.rank() == 0) hosts.cut();
  if (me.rank() == 0) me.show(2);
  await([&] { return me.shown_by(0) == 2; });

  const Clock::time_point cut = Clock::now();
  if (state == sent_after_cut || state == dialled_after_cut) send_much(1);
  EXPECT(wait_for(me, kPatience, gone));
  fmt::print(stderr, "after {} ms: rank {} {}\n", (Clock::now() - cut) / 1ms, state + states,
             link.gone());
  EXPECT(link.may_be_alive());
}

}  // namespace

std::string run_stop_and_cut(const Subject& subject) {
  return run_on_two_hosts([&](const TwoHosts& hosts) {
    const std::string failures =
        run_unconnected(subject, 2 * states, Ranks::processes, [&](Rank& me) {
          const int host = me.rank() / states;
          const auto state = static_cast<State>(me.rank() % states);
          const int peer = (me.rank() + states) % (2 * states);
          hosts.move_to(host);
          me.setup.host_address = fmt::format("10.9.0.{}", host + 1);
          me.setup.link_timeout = 2s;
          const bool lazy = state >= dialled_while_stopped;
          if (state == dialled_while_stopped) me.setup.connect_timeout = 2s;
          me.make();
          EXPECT(me.connect({peer}, kPatience, lazy ? Proof::none : Proof::all)[0].link != nullptr);
          if (host == 1) me.show(getpid());
          me.meet();
          if (host == 1) {
            raise(SIGSTOP);
            _exit(0);
          }
          const pid_t stopped = me.shown_by(peer);
          await([&] { return is_stopped(stopped); });
          const std::shared_ptr<void> on_return(nullptr, [&](void*) { kill(stopped, SIGCONT); });
          watch(me, state, me.link(peer), hosts);
        });
    expect(failures.empty(), failures, __FILE__, __LINE__);
  });
}

}  // namespace ringfold::test
