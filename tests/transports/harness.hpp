// Runs ranks that hold nothing but a transport, and drives it as the engine does.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ringfold/transport.hpp"
#include "tests/support/ranks.hpp"

namespace ringfold::test {

using Clock = std::chrono::steady_clock;
using ChannelPtr = std::unique_ptr<transport::Channel>;
using Condition = std::function<bool()>;

// Only a hang takes this long.
inline constexpr std::chrono::seconds kPatience{20};
// Long enough for whatever is under way on this host to end. No test fails if it is too short.
inline constexpr std::chrono::milliseconds kMoment{40};

struct Subject {
  std::string name;
  std::function<std::unique_ptr<transport::Transport>(const transport::Setup&)> make;
  std::string host_address = "127.0.0.1";
  // Whether Transport::allocate() gives memory.
  bool allocates = false;
};

std::vector<Subject> subjects();

struct Board;

// Which links connect() is asked to prove.
enum class Proof { all, none };

class Rank {
 public:
  Rank(const Subject& subject, Board& board, int rank, int size);

  int rank() const { return setup.rank; }
  transport::Transport& transport() { return *transport_; }

  // The steps of start-up, for tests that vary it. All ranks call make() together.
  transport::Setup setup;
  void make();
  std::string address_of(int peer) const;
  std::vector<transport::Connection> connect(const std::vector<int>& peers,
                                             Clock::duration timeout = kPatience,
                                             Proof proof = Proof::all);
  void connect_to_all(Proof proof = Proof::all);
  void destroy() { transport_.reset(); }

  transport::Link& link(int peer) { return *links_.at(peer); }
  // The other rank of a pair.
  transport::Link& link() { return link(1 - rank()); }

  // Waits as the engine does, but sleeps as early as it can and with no timeout to fall back on.
  void wait(const Condition& done);
  // Arms, tries `done`, sleeps and disarms. Returns false if the descriptor stayed quiet.
  bool sleep(const Condition& done, std::chrono::milliseconds timeout);
  // Drives the transport for at most a moment, and returns whether `done` came true.
  bool try_for_a_moment(const Condition& done);

  // Numbers that ranks show each other outside the transport. They start at 0.
  void show(int value);
  int shown_by(int peer) const;
  // Barriers. The first drives the transport meanwhile; the second leaves it alone.
  void meet();
  void meet_idle();

 private:
  void barrier(bool drive);

  const Subject& subject_;
  Board& board_;
  int meetings_ = 0;
  std::unique_ptr<transport::Transport> transport_;
  std::vector<transport::Link*> links_;
};

using Body = std::function<void(Rank&)>;

// Returns what went wrong. The body has yet to make and connect its transport.
[[nodiscard]] std::string run_unconnected(const Subject& subject, int size, Ranks kind,
                                          const Body& body);

// Returns what went wrong. Each rank is linked to all others, and stays until all have finished.
[[nodiscard]] std::string run_linked(const Subject& subject, int size, Ranks kind,
                                     const Body& body);

// Calls `run` for each subject with threads and with processes, and checks that it returns "".
void check_all(const std::function<std::string(const Subject&, Ranks)>& run);

// The common case: run_linked() under check_all().
void check_linked(int size, const Body& body);

// Polls without touching any transport.
void await(const Condition& done);

std::vector<int> open_descriptors();

}  // namespace ringfold::test
