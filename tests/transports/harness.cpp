#include "tests/transports/harness.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <new>
#include <thread>

#include "base/system.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/stage.hpp"

namespace ringfold::test {

// In memory that all ranks share.
struct Board {
  struct Seat {
    std::array<char, 4096> address;
    std::size_t address_bytes;
    std::atomic<int> meetings;
    std::atomic<int> shown;
  };

  std::array<std::byte, 16> job_id;
  std::array<std::byte, 32> secret;
  std::atomic<bool> failed;
  std::array<Seat, 128> seats;
};

Rank::Rank(const Subject& subject, Board& board, int rank, int size)
    : setup{.rank = rank,
            .size = size,
            .job_id = board.job_id,
            .secret = board.secret,
            .host_address = subject.host_address},
      subject_(subject),
      board_(board),
      links_(size) {}

void Rank::make() {
  transport_ = subject_.make(setup);
  const std::string address = transport_->address();
  Board::Seat& seat = board_.seats.at(rank());
  EXPECT(address.size() <= seat.address.size());
  seat.address_bytes = address.copy(seat.address.data(), address.size());
  meet_idle();
}

std::string Rank::address_of(int peer) const {
  return {board_.seats.at(peer).address.data(), board_.seats.at(peer).address_bytes};
}

std::vector<transport::Connection> Rank::connect(const std::vector<int>& peers,
                                                 Clock::duration timeout, Proof proof) {
  std::vector<transport::Peer> listed;
  listed.reserve(peers.size());
  for (const int peer : peers) listed.push_back({peer, address_of(peer), proof == Proof::all});
  const Clock::time_point deadline = Clock::now() + timeout;
  std::vector<transport::Connection> outcomes = transport_->connect(listed, deadline);
  EXPECT(Clock::now() < deadline + kPatience);
  EXPECT(outcomes.size() == peers.size());
  for (std::size_t i = 0; i < peers.size(); ++i) {
    EXPECT((outcomes[i].link == nullptr) != outcomes[i].failure.empty());
    links_.at(peers[i]) = outcomes[i].link;
  }
  return outcomes;
}

void Rank::connect_to_all(Proof proof) {
  std::vector<int> peers;
  for (int step = 1; step < setup.size; ++step) peers.push_back((rank() + step) % setup.size);
  for (const transport::Connection& outcome : connect(peers, kPatience, proof)) {
    expect(outcome.link != nullptr, "a link, not: " + outcome.failure, __FILE__, __LINE__);
  }
}

void Rank::wait(const Condition& done) {
  const Clock::time_point deadline = Clock::now() + 3 * kPatience;
  bool finished = false;
  const Condition once = [&] { return finished = finished || done(); };
  while (!once()) {
    EXPECT(Clock::now() < deadline && !board_.failed);
    if (!transport_->progress()) expect(sleep(once, kPatience), "a wake-up", __FILE__, __LINE__);
  }
}

bool Rank::sleep(const Condition& done, std::chrono::milliseconds timeout) {
  pollfd watched{transport_->descriptor(), POLLIN, 0};
  const auto doze = [&] {
    if (watched.fd >= 0) return ::poll(&watched, 1, static_cast<int>(timeout.count())) != 0;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    return true;
  };
  const bool woke = !transport_->arm() || done() || doze();
  transport_->disarm();
  return woke;
}

bool Rank::try_for_a_moment(const Condition& done) {
  const Clock::time_point end = Clock::now() + kMoment;
  while (!done()) {
    if (Clock::now() > end) return false;
    if (!transport_->progress()) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return true;
}

void Rank::show(int value) { board_.seats.at(rank()).shown = value; }

int Rank::shown_by(int peer) const { return board_.seats.at(peer).shown; }

void Rank::meet() { barrier(true); }

void Rank::meet_idle() { barrier(false); }

void Rank::barrier(bool drive) {
  board_.seats.at(rank()).meetings = ++meetings_;
  await([&] {
    EXPECT(!board_.failed);
    while (drive && transport_->progress()) continue;
    return std::all_of(board_.seats.begin(), board_.seats.begin() + setup.size,
                       [&](const Board::Seat& seat) { return seat.meetings >= meetings_; });
  });
}

std::string run_unconnected(const Subject& subject, int size, Ranks kind, const Body& body) {
  void* memory = map_shared(sizeof(Board));
  Board& board = *new (memory) Board{};
  detail::fill_random(board.job_id);
  detail::fill_random(board.secret);
  std::string failures = run_ranks(size, kind, [&](int rank) {
    Rank me(subject, board, rank, size);
    try {
      body(me);
    } catch (...) {
      board.failed = true;
      throw;
    }
  });
  munmap(memory, sizeof(Board));
  return failures;
}

std::string run_linked(const Subject& subject, int size, Ranks kind, const Body& body) {
  return run_unconnected(subject, size, kind, [&](Rank& me) {
    me.make();
    me.connect_to_all();
    body(me);
    me.meet();
  });
}

void check_all(const std::function<std::string(const Subject&, Ranks)>& run) {
  for (const Subject& subject : subjects()) {
    for (const Ranks kind : {Ranks::threads, Ranks::processes}) {
      if (kind == Ranks::processes && kThreadSanitizer) continue;
      if (kind == Ranks::threads && stage != nullptr) continue;
      INFO(subject.name << (kind == Ranks::threads ? ", threads" : ", processes"));
      CHECK(run(subject, kind) == "");  // NOLINT(readability-container-size-empty): shows the text.
    }
  }
}

void check_linked(int size, const Body& body) {
  check_all(
      [&](const Subject& subject, Ranks kind) { return run_linked(subject, size, kind, body); });
}

void await(const Condition& done) {
  const Clock::time_point deadline = Clock::now() + 3 * kPatience;
  for (auto pause = std::chrono::microseconds(50); !done(); pause += pause / 16) {
    EXPECT(Clock::now() < deadline);
    std::this_thread::sleep_for(pause);
  }
}

std::vector<int> open_descriptors() {
  std::vector<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    found.push_back(std::stoi(entry.path().filename()));
  }
  // The listing had one of its own.
  std::erase_if(found, [](int descriptor) { return ::fcntl(descriptor, F_GETFD) < 0; });
  return found;
}

}  // namespace ringfold::test
