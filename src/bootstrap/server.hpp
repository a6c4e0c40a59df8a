// The rendezvous: admits the ranks of one job, and relays their rounds until one of them leaves.
#pragma once

#include <chrono>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/log.hpp"
#include "bootstrap/connection.hpp"
#include "bootstrap/patience.hpp"
#include "bootstrap/protocol.hpp"
#include "ringfold/startup.hpp"

namespace ringfold::detail {

struct ServerSetup {
  std::vector<Descriptor> listeners;
  Token token{};
  // The server closes if this passes with no arrival while ranks are missing.
  std::chrono::milliseconds arrival_timeout{};
  Log log;
  // As in Options.
  std::string users_token;
  std::chrono::milliseconds link_timeout = kNoTimeout;
};

// Every job ends with a failure sent to all ranks: after a good start-up it is "rank N left", and
// nobody reads it. So the server need not know which round is the last.
class Server {
 public:
  explicit Server(ServerSetup setup);

  // Returns when the job is over. `lock` guards this object, and is released only while waiting.
  void serve(std::unique_lock<std::mutex>& lock) noexcept;

  // Makes serve() return soon, after delivering what it owes. Call with the lock held.
  void request_close() noexcept;

  // Why it closed, once it has.
  const std::optional<Error>& last_word() const { return last_word_; }

 private:
  enum class Phase { arriving, running, closing };

  struct Guest {
    Connection connection;
    bool of_another_user = false;
    Nonce challenge = fresh_nonce();
    std::optional<Claim> claim;  // Empty for a stranger.
    bool waiting = false;        // For the welcome, or for a round's records.
    bool dropped = false;
  };

  void step(std::unique_lock<std::mutex>& lock);
  void accept_guests(const Descriptor& listener);
  void dismiss_guests();
  void attend(Guest& guest);
  void handle(Guest& guest, Frame frame);
  void hear_hello(Guest& guest, std::string_view hello);
  void turn_away(Guest& guest, const char* why);
  void admit(Guest& guest, const Claim& claim);
  void collect(Guest& guest, std::string record);
  void drop(Guest& guest);
  void watch_pulses();
  void watch_clock();

  void start();
  Welcome make_welcome() const;
  void answer_all(const Packet& packet);
  void stop_admitting();
  void close_soon();
  void close_with(const Error& cause);
  std::vector<int> missing_ranks() const;
  Error overdue(double seconds) const;

  ServerSetup setup_;
  Secret key_;
  PulseWatch pulses_;
  Descriptor wake_;
  std::list<Guest> guests_;
  Phase phase_ = Phase::arriving;

  std::vector<Claim> claims_;
  std::vector<bool> claimed_;  // By rank, up to the largest size that anyone gave.
  std::optional<Error> first_departure_;
  // Why the last caller that spoke as a rank was refused.
  const char* refusal_ = nullptr;
  std::vector<std::string> records_;
  std::size_t records_in_ = 0;

  Patience round_;
  Patience next_arrival_;
  Deadline close_at_ = Deadline::max();
  bool close_requested_ = false;
  std::optional<Error> last_word_;
};

}  // namespace ringfold::detail
