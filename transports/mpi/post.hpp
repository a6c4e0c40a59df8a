#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "transports/mpi/buffer.hpp"
#include "transports/mpi/library.hpp"

namespace ringfold::detail::mpi {

// The MPI tags.
enum class Topic { start_up, frames };

struct Letter {
  int peer = 0;
  Topic topic = Topic::start_up;
  Buffer contents;
};

// Letters between the ranks of one private communicator, in order for each pair. Nothing here
// waits. Any thread may use it: one that may not call MPI leaves the work to one that may.
class Post {
 public:
  // Takes over the communicator.
  explicit Post(MPI_Comm comm);

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool serves_all_threads() const { return level_ == MPI_THREAD_MULTIPLE; }

  // Returns the letter's number. A failure shows in progress().
  std::uint64_t send(Letter letter);
  // Whether progress() has seen MPI finish with that letter, and with all earlier ones to the peer.
  bool has_left(int peer, std::uint64_t number);
  bool all_have_left();

  // Appends the letters on this topic that have come, and returns whether anything moved. Throws if
  // MPI has failed or been finalised, or if this thread can never call it.
  bool progress(Topic topic, std::vector<Letter>& arrived);

  // These peers get an empty letter on Topic::frames when this rank says farewell, or closes.
  void owe_farewell(std::vector<int> peers);
  void say_farewell() noexcept;

  // From now on nothing is sent, and what arrives is dropped.
  void close() noexcept;

  // After close(): frees the communicator once all ranks have closed and nothing is under way. Any
  // sooner, MPI might deliver a late letter to the next communicator that the program makes.
  enum class State { open, closing, freed, broken };
  State tidy() noexcept;

  // Inside MPI_Finalize, whose thread may call MPI. Implies close().
  void begin_finalizing() noexcept;

 private:
  struct Flight {
    Letter letter;
    bool incoming = false;
  };

  bool may_call() const;
  void queue(Letter letter);
  void queue_farewells();
  void record_failure() noexcept;
  bool advance();
  bool start_sends();
  bool start_receives();
  bool retire();
  bool is_drained();

  MPI_Comm comm_;
  int rank_ = 0;
  int size_ = 0;
  const int level_ = thread_level();

  std::mutex mutex_;
  std::thread::id owner_ = std::this_thread::get_id();
  State state_ = State::open;
  bool finalizing_ = false;
  std::optional<Error> failure_;
  std::vector<int> farewells_;

  std::vector<Letter> unstarted_;
  // In the order of starting, which for each peer is MPI's order of matching.
  std::vector<Flight> flights_;
  std::vector<MPI_Request> requests_;
  std::array<std::vector<Letter>, 2> inboxes_;
  // Scratch for retire().
  std::vector<int> completed_;
  std::vector<int> held_up_;

  // Counts of letters; the vectors are by peer.
  std::vector<std::uint64_t> sent_;
  std::vector<std::uint64_t> left_;
  std::uint64_t unsettled_sends_ = 0;
  std::uint64_t received_ = 0;
  // The sum of what all ranks sent to this one, once `census_` is complete.
  std::uint64_t due_ = 0;
  std::optional<MPI_Request> census_;
};

}  // namespace ringfold::detail::mpi
