#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/clock.hpp"
#include "engine/health/bulletin.hpp"
#include "engine/health/courier.hpp"

namespace ringfold::detail {

struct Mesh;

// What this rank knows of the others beside its calls, and tells them. It costs nothing while calls
// run smoothly, and needs no thread: a rank listens when it has been kept waiting. So one that
// leaves a question unanswered is waiting for nobody. All ranks here are world ranks.
class Health {
 public:
  struct Departure {
    Farewell farewell;
    Deadline heard;
  };

  struct Consultation {
    // When the open question was put, if there is one.
    Deadline asked;
    // The answer was made after this time.
    Deadline answer_date;
    Answer answer;
  };

  struct News {
    // Each harms earlier calls than the one before.
    std::vector<Failure> failures;
    std::map<int, Departure> departures;
    std::map<int, Consultation> consultations;
    // By rank, and whether the round is odd: no rank is two rounds ahead of one that it waits for.
    std::map<std::pair<int, bool>, Vote> votes;
  };

  Health(const Mesh& mesh, std::function<Answer(GroupId)> testify);

  // Takes in the news, and answers questions.
  void listen();
  // The same for a thread that does not sleep on the transports.
  void look_around();
  // As look_around(), but at most once every few milliseconds. Returns whether it looked.
  bool glance();

  // The news of a group, which stays where it is until close().
  const News& open(GroupId group);
  void close(const Farewell& farewell, std::span<const int> members);
  void note_farewell(int peer, const Farewell& farewell);

  // These two wait a moment, at most, for the message to leave, since the caller may exit next.
  // Only the `first` to know of a failure makes new connections for it.
  void tell_failure(const Failure& failure, std::span<const int> members, bool first);
  void see_off();

  // Some message still needs this process to help it on its way. Look around until none does.
  bool has_backlog() { return courier_.has_backlog(); }

  void tell(const Vote& vote, std::span<const int> members);

  // Asks the peer what it is doing, unless it has been asked or has answered since that time.
  const Consultation& consult(GroupId group, int peer, Deadline since);

  // Why the peer's last call failed, if it has made none since.
  const std::optional<Error>& excuse_of(int peer) const { return peers_[peer].excuse; }
  bool has_excuse() const { return has_excuse_; }
  // This rank is going on with its work.
  void retract_excuse();

  // From now on, telling the peer something costs no new connection.
  void note_contact(int peer) { peers_[peer].contacted = true; }
  // So few ranks that each may connect to all.
  bool job_is_small() const;

 private:
  struct Peer {
    bool contacted = false;
    bool holds_our_excuse = false;
    std::optional<Error> excuse;
  };

  struct File {
    News news;
    bool open = false;
  };

  // Null if the group is closed here.
  News* news_of(GroupId group);
  void receive(int peer, Bulletin& bulletin);
  // Telling it something costs no connection that matters.
  bool is_near(int peer) const;

  const Mesh& mesh_;
  Courier courier_;
  const std::function<Answer(GroupId)> testify_;
  std::vector<Peer> peers_;
  bool has_excuse_ = false;
  std::chrono::nanoseconds last_glance_{};

  std::map<GroupId, File> files_;
  std::map<GroupId, Farewell> closed_;
  // Oldest first. Only so many groups are remembered that are closed here, or not made yet.
  std::deque<GroupId> closings_;
  std::deque<GroupId> early_files_;
};

}  // namespace ringfold::detail
