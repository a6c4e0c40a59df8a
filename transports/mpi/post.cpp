#include "transports/mpi/post.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/errors.hpp"

namespace ringfold::detail::mpi {
namespace {

// Keeps one round of progress short.
constexpr int kMostProbes = 64;

}  // namespace

Post::Post(MPI_Comm comm) : comm_(comm) {
  const Library& mpi = library();
  check(mpi.Comm_set_errhandler(comm_, mpi.errors_return), "Comm_set_errhandler");
  check(mpi.Comm_rank(comm_, &rank_), "Comm_rank");
  check(mpi.Comm_size(comm_, &size_), "Comm_size");
  sent_.resize(size_);
  left_.resize(size_);
}

bool Post::may_call() const {
  return serves_all_threads() || std::this_thread::get_id() == owner_ ||
         (level_ == MPI_THREAD_SERIALIZED && !library().process.in_abort_scope());
}

void Post::record_failure() noexcept {
  if (!failure_) failure_ = current_error();
}

void Post::queue(Letter letter) {
  const int peer = letter.peer;
  unstarted_.push_back(std::move(letter));
  ++sent_[peer];
  ++unsettled_sends_;
}

std::uint64_t Post::send(Letter letter) {
  const std::lock_guard lock(mutex_);
  const int peer = letter.peer;
  if (state_ != State::open || failure_) return sent_[peer] + 1;
  queue(std::move(letter));
  try {
    if (may_call()) start_sends();
  } catch (...) {
    record_failure();
  }
  return sent_[peer];
}

bool Post::has_left(int peer, std::uint64_t number) {
  const std::lock_guard lock(mutex_);
  return left_[peer] >= number;
}

bool Post::all_have_left() {
  const std::lock_guard lock(mutex_);
  return unsettled_sends_ == 0;
}

bool Post::progress(Topic topic, std::vector<Letter>& arrived) {
  const std::lock_guard lock(mutex_);
  if (finalizing_) {
    fail(ErrorCode::unsupported,
         "MPI has been finalised, and this context moves its data through MPI");
  }
  if (!may_call()) {
    if (library().process.in_abort_scope()) return false;
    fail(ErrorCode::unsupported,
         "this thread may not call MPI: use the context from MPI's main thread, or initialise MPI "
         "with MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE");
  }
  bool moved = false;
  try {
    if (!failure_) moved = advance();
  } catch (...) {
    record_failure();
  }
  if (failure_) throw Error(*failure_);
  std::vector<Letter>& inbox = inboxes_[static_cast<int>(topic)];
  moved |= !inbox.empty();
  std::ranges::move(inbox, std::back_inserter(arrived));
  inbox.clear();
  return moved;
}

bool Post::advance() {
  bool moved = start_sends();
  moved |= start_receives();
  return retire() || moved;
}

bool Post::start_sends() {
  if (unstarted_.empty()) return false;
  const Library& mpi = library();
  for (Letter& waiting : unstarted_) {
    const Letter& letter = flights_.emplace_back(Flight{std::move(waiting)}).letter;
    MPI_Request& request = requests_.emplace_back(mpi.no_request);
    check(mpi.Isend(letter.contents.data(), static_cast<int>(letter.contents.size()), mpi.byte,
                    letter.peer, static_cast<int>(letter.topic), comm_, &request),
          "Isend");
  }
  unstarted_.clear();
  return true;
}

bool Post::start_receives() {
  const Library& mpi = library();
  for (int probes = 0; probes < kMostProbes; ++probes) {
    int found = 0;
    MPI_Message message{};
    MPI_Status status{};
    check(mpi.Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm_, &found, &message, &status), "Improbe");
    if (found == 0) return probes > 0;
    int bytes = 0;
    check(mpi.Get_count(&status, mpi.byte, &bytes), "Get_count");
    flights_.push_back({{status.MPI_SOURCE, static_cast<Topic>(status.MPI_TAG),
                         Buffer(static_cast<std::size_t>(bytes))},
                        true});
    MPI_Request& request = requests_.emplace_back(mpi.no_request);
    check(mpi.Imrecv(flights_.back().letter.contents.data(), bytes, mpi.byte, &message, &request),
          "Imrecv");
  }
  return true;
}

// MPI completes requests in any order, so one counts only after those before it in its direction.
bool Post::retire() {
  if (flights_.empty()) return false;
  const Library& mpi = library();
  int count = 0;
  completed_.resize(requests_.size());
  check(mpi.Testsome(static_cast<int>(requests_.size()), requests_.data(), &count,
                     completed_.data(), MPI_STATUSES_IGNORE),
        "Testsome");
  if (count == 0) return false;

  held_up_.clear();
  std::size_t kept = 0;
  for (std::size_t i = 0; i < flights_.size(); ++i) {
    Flight flight = std::move(flights_[i]);
    const int direction = flight.incoming ? ~flight.letter.peer : flight.letter.peer;
    const bool behind = std::ranges::find(held_up_, direction) != held_up_.end();
    if (behind || requests_[i] != mpi.no_request) {
      if (!behind) held_up_.push_back(direction);
      requests_[kept] = requests_[i];
      flights_[kept++] = std::move(flight);
    } else if (flight.incoming) {
      ++received_;
      if (state_ != State::open) continue;
      inboxes_.at(static_cast<int>(flight.letter.topic)).push_back(std::move(flight.letter));
    } else {
      ++left_[flight.letter.peer];
      --unsettled_sends_;
    }
  }
  flights_.resize(kept);
  requests_.resize(kept);
  return true;
}

void Post::owe_farewell(std::vector<int> peers) {
  const std::lock_guard lock(mutex_);
  farewells_ = std::move(peers);
}

void Post::queue_farewells() {
  for (const int peer : std::exchange(farewells_, {})) queue({peer, Topic::frames});
}

void Post::say_farewell() noexcept {
  const std::lock_guard lock(mutex_);
  try {
    queue_farewells();
  } catch (...) {
    record_failure();
  }
}

void Post::close() noexcept {
  say_farewell();
  const std::lock_guard lock(mutex_);
  if (state_ == State::open) state_ = State::closing;
  inboxes_ = {};
}

void Post::begin_finalizing() noexcept {
  {
    const std::lock_guard lock(mutex_);
    finalizing_ = true;
    owner_ = std::this_thread::get_id();
  }
  close();
}

bool Post::is_drained() {
  const Library& mpi = library();
  if (!census_) {
    check(mpi.Ireduce_scatter_block(sent_.data(), &due_, 1, mpi.uint64, mpi.sum, comm_,
                                    &census_.emplace(mpi.no_request)),
          "Ireduce_scatter_block");
  }
  int counted = 0;
  check(mpi.Test(&*census_, &counted, MPI_STATUS_IGNORE), "Test");
  return counted != 0 && received_ == due_ && unsettled_sends_ == 0;
}

Post::State Post::tidy() noexcept {
  const std::lock_guard lock(mutex_);
  if (state_ != State::closing || !may_call()) return state_;
  try {
    if (failure_) return state_ = State::broken;
    advance();
    if (!is_drained()) return state_;
    check(library().Comm_free(&comm_), "Comm_free");
    return state_ = State::freed;
  } catch (...) {
    return state_ = State::broken;
  }
}

}  // namespace ringfold::detail::mpi
