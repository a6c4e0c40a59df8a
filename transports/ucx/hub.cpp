#include "transports/ucx/hub.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/errors.hpp"
#include "transports/ucx/sockets.hpp"

namespace ringfold::detail::ucx {
namespace {

// A look at the lifelines is a system call, which polling an RDMA device is not.
constexpr unsigned kRoundsPerLook = 32;

// UCX needs no peer to wind up an endpoint that has been cut, so this only bounds a fault of its.
constexpr std::chrono::seconds kWindUp{2};

// A dying process closes its descriptors one after another, and maybe UCX's first.
constexpr std::chrono::milliseconds kLifelineLag{250};

// Arming fails once for each stale event.
constexpr int kArmAttempts = 4;

// UCX's TCP looks at one socket a round, so a quiet round may leave last words in another.
constexpr int kQuietRounds = 16;

// Polls the worker until no link is `held`.
void wind_up(Worker& worker, std::span<UcxLink* const> links, bool (UcxLink::*held)()) {
  const Deadline deadline = deadline_after(kWindUp);
  do {
    if (!worker.progress()) ::sched_yield();
  } while (std::ranges::any_of(links, held) && Clock::now() < deadline);
}

}  // namespace

Hub::Turn::~Turn() {
  // UCX may have put off part of an operation until its next progress, with no event to show it.
  if (hub_.worker.take_started() || !hub_.ending_.empty()) hub_.ring_if_armed();
  hub_.deputy_.unlock();
}

Hub::Hub(transport::Setup own_setup)
    : setup(std::move(own_setup)),
      tags(setup),
      context(setup.host_address),
      staging(context),
      worker(context),
      lifelines_(setup, *this),
      epoll_(Descriptor::open([] { return ::epoll_create1(EPOLL_CLOEXEC); })),
      bell_(Descriptor::open([] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })),
      links_(setup.size) {
  for (const int watched : {worker.descriptor(), lifelines_.descriptor(), bell_.get()}) {
    epoll_event event{EPOLLIN, {}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, watched, &event) != 0) fail_system("watching UCX");
  }
  busy_.reserve(setup.size);
  ending_.reserve(setup.size);
}

// What was flushed is with its peer already, so there is nothing to wait for.
Hub::~Hub() {
  deputy_.stop();
  try {
    std::vector<UcxLink*> links;
    for (int peer = 0; peer < setup.size; ++peer) {
      if (links_[peer] == nullptr) continue;
      links.emplace_back(links_[peer].get())->end("is no longer linked");
      lifelines_.hang_up(peer);
    }
    // Cutting then fails to send the last message that UcxLink::finish() avoids.
    if (context.may_use_tcp()) stop_sending(worker.descriptor());
    for (UcxLink* const link : links) {
      link->finish();
      link->cut();
    }
    wind_up(worker, links, &UcxLink::has_requests_out);
    // UCX warns of each message that nobody has received.
    for (Worker::Probed left; (left = worker.probe(0, 0)).message != nullptr;) worker.discard(left);
  } catch (const std::exception&) {
    // Nobody is left to tell. Destroying the worker closes the remaining endpoints.
  }
}

UcxLink& Hub::add_link(int peer, Address address) {
  return *(links_.at(peer) = std::make_unique<UcxLink>(*this, peer, std::move(address)));
}

void Hub::start_deputy() {
  deputy_.start(descriptor(), [this] { return deputise(); });
}

bool Hub::admits(int peer) const {
  return peer >= 0 && peer < setup.size && links_[peer] != nullptr && !links_[peer]->ending();
}

bool Hub::progress() {
  const Turn turn(*this);
  deputy_.note_engine();
  const bool moved = ++rounds_ % kRoundsPerLook == 0 && lifelines_.serve();
  return step(Claim::overdue) || moved;
}

bool Hub::arm() {
  const Turn turn(*this);
  deputy_.note_engine();
  const bool quiet = settle();
  worker.take_started();
  armed_ = true;
  return quiet;
}

void Hub::disarm() {
  const Turn turn(*this);
  deputy_.note_engine();
  armed_ = false;
  if (eventfd_t rings = 0; std::exchange(rung_, false)) ::eventfd_read(bell_.get(), &rings);
  lifelines_.serve();
  // The engine has yet to have its chance at what woke it.
  step(Claim::none);
}

bool Hub::drive_until(const std::function<bool()>& done, Deadline deadline) {
  while (!done()) {
    if (Clock::now() >= deadline) return false;
    ring_if_armed();
    if (!settle() || done()) continue;
    std::array<pollfd, 2> watched{
        {{worker.descriptor(), POLLIN, 0}, {lifelines_.descriptor(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), std::min(poll_timeout(deadline), 100));
  }
  return true;
}

bool Hub::take_in() {
  bool moved = worker.progress();
  for (Worker::Probed frame;
       (frame = worker.probe(tags.frame(0), Tags::kFrameMask)).message != nullptr; moved = true) {
    const int sender = Tags::sender_of(frame.info.sender_tag);
    if (sender >= setup.size || links_[sender] == nullptr) {
      worker.discard(frame);
      continue;
    }
    try {
      links_[sender]->take(frame);
    } catch (const std::exception& error) {
      worker.discard(frame);
      links_[sender]->end(fmt::format("was cut off, for want of memory here: {}", error.what()));
    }
  }
  return moved;
}

bool Hub::step(Claim claim) {
  bool moved = take_in();
  // Only a link itself adds it to the list, and these are all on it.
  for (UcxLink* const link : busy_) moved |= link->advance(claim);
  std::erase_if(busy_, [](UcxLink* link) { return !link->stays_busy(); });
  if (ending_.empty()) return moved;
  finish_endings();
  return true;
}

// Returns true if nothing moved and UCX is armed.
bool Hub::settle() {
  if (lifelines_.serve() || step(Claim::overdue)) return false;
  for (int attempt = 0; attempt < kArmAttempts; ++attempt) {
    if (step(Claim::all)) return false;
    // Not every device signals a completion that came just before it was armed.
    if (worker.arm()) return !step(Claim::all);
  }
  return false;
}

// UCX says much the same of a peer that has died and of one that it cannot reach.
void Hub::hear_lifelines() {
  const Deadline deadline = deadline_after(kLifelineLag);
  lifelines_.serve();
  while (std::ranges::any_of(ending_, &UcxLink::awaits_lifeline) && Clock::now() < deadline) {
    pollfd watched{lifelines_.descriptor(), POLLIN, 0};
    ::poll(&watched, 1, poll_timeout(deadline));
    lifelines_.serve();
  }
}

void Hub::finish_endings() noexcept {
  // Whatever fails here, the links must finish.
  const auto attempt = [](const auto& action) {
    try {
      action();
    } catch (const std::exception&) {
    }
  };
  attempt([&] { hear_lifelines(); });
  // Taking in may end more links, whose peers' last words then need another round.
  for (std::size_t finished = 0; finished < ending_.size();) {
    const std::size_t count = ending_.size();
    attempt([&] {
      for (int quiet = 0; quiet < kQuietRounds;) quiet = take_in() ? 0 : quiet + 1;
    });
    for (; finished < count; ++finished) attempt([&] { ending_[finished]->finish(); });
    wind_up(worker, std::span(ending_).first(count), &UcxLink::holds_callers_memory);
  }
  for (UcxLink* const link : ending_) link->declare_gone();
  ending_.clear();
  ring_if_armed();
}

Deputy::Next Hub::deputise() {
  if (!armed_) return settle() ? Deputy::Next::watch : Deputy::Next::work;
  // The engine is asleep, or should be awake by now and is not.
  pollfd watched{descriptor(), POLLIN, 0};
  if (::poll(&watched, 1, 0) <= 0) return Deputy::Next::defer;
  ring_if_armed();
  return settle() ? Deputy::Next::defer : Deputy::Next::work;
}

void Hub::ring_if_armed() {
  if (armed_ && !std::exchange(rung_, true)) ::eventfd_write(bell_.get(), 1);
}

}  // namespace ringfold::detail::ucx
