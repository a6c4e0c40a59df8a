#include "bootstrap/server.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>

#include "base/socket.hpp"
#include "base/system.hpp"
#include "base/wire.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/local_user.hpp"

namespace ringfold::detail {
namespace {

// A job that cannot start stays open this long, so that ranks on their way hear why.
constexpr std::chrono::milliseconds kLatecomerTime{500};

// How long a rank may leave its last answer unread before the server goes without it.
constexpr std::chrono::seconds kDeliveryTime{30};

// Beyond this many connections that have not said hello, the oldest goes. A rank would try again.
constexpr std::ptrdiff_t kMaxStrangers = 256;
constexpr int kAcceptsPerStep = 32;

}  // namespace

Server::Server(ServerSetup setup)
    : setup_(std::move(setup)),
      key_(rendezvous_key(setup_.token, setup_.users_token)),
      pulses_(setup_.link_timeout),
      wake_(Descriptor::open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })),
      round_(kNoTimeout),
      next_arrival_(setup_.arrival_timeout) {
  if (!wake_) fail_system("eventfd");
}

void Server::serve(std::unique_lock<std::mutex>& lock) noexcept {
  try {
    try {
      while (phase_ != Phase::closing) step(lock);
    } catch (...) {
      const Error cause = current_error();
      close_with({cause.code(), fmt::format("the rendezvous failed: {}", cause.what())});
      dismiss_guests();
    }
    while (!guests_.empty() && Clock::now() < close_at_) step(lock);
  } catch (...) {
    // With no means left to tell the ranks, they learn it from their connections closing.
    guests_.clear();
  }
}

void Server::request_close() noexcept {
  if (phase_ == Phase::closing) return;
  close_requested_ = true;
  if (claims_.empty()) close_at_ = Clock::now();
  // A leaving rank's last message may still be on its way, and says more than the server can.
  close_soon();
  eventfd_write(wake_.get(), 1);
}

void Server::step(std::unique_lock<std::mutex>& lock) {
  std::vector<pollfd> polled;
  for (const Guest& guest : guests_) polled.push_back(guest.connection.interest());
  for (const Descriptor& listener : setup_.listeners) polled.push_back({listener.get(), POLLIN, 0});
  polled.push_back({wake_.get(), POLLIN, 0});
  Deadline wake_at = close_at_;
  if (phase_ != Phase::closing) wake_at = std::min(wake_at, round_.next_warning());
  if (phase_ == Phase::arriving) wake_at = std::min(wake_at, next_arrival_.deadline());
  if (!claims_.empty()) wake_at = std::min(wake_at, pulses_.next_round());

  lock.unlock();
  const int error = poll(polled.data(), polled.size(), poll_timeout(wake_at)) < 0 ? errno : 0;
  lock.lock();
  if (error != 0 && error != EINTR) fail(ErrorCode::system, "poll: {}", describe_errno(error));

  auto event = polled.begin();
  for (Guest& guest : guests_) {
    if ((event++)->revents != 0) attend(guest);
  }
  for (const Descriptor& listener : setup_.listeners) {
    if ((event++)->revents != 0) accept_guests(listener);
  }
  eventfd_t wakes = 0;
  if (polled.back().revents != 0) eventfd_read(wake_.get(), &wakes);
  watch_pulses();
  watch_clock();
  dismiss_guests();
}

void Server::dismiss_guests() {
  guests_.remove_if([&](const Guest& guest) {
    return guest.dropped || (phase_ == Phase::closing && guest.connection.flushed());
  });
}

void Server::accept_guests(const Descriptor& listener) {
  for (int count = 0; count < kAcceptsPerStep; ++count) {
    Descriptor socket = accept_from(listener);
    if (!socket) break;
    // A rank says nothing before the greeting, so one that is gone by now has claimed nothing.
    const PeerUser user = user_of_peer(socket);
    if (user == PeerUser::gone) continue;
    Guest& guest =
        guests_.emplace_back(Guest{Connection(std::move(socket)), user == PeerUser::other});
    guest.connection.send(pack(Message::greeting, encode_greeting(guest.challenge)));
  }
  const auto is_stranger = [](const Guest& guest) { return !guest.claim && !guest.dropped; };
  auto excess = std::count_if(guests_.begin(), guests_.end(), is_stranger) - kMaxStrangers;
  for (Guest& guest : guests_) {
    if (is_stranger(guest) && excess-- > 0) guest.dropped = true;
  }
}

void Server::attend(Guest& guest) {
  guest.connection.flush();
  try {
    while (!guest.dropped) {
      auto frame = guest.connection.receive(guest.claim ? kMaxRecordBytes : kMaxControlBytes);
      if (!frame) break;
      if (phase_ != Phase::closing) handle(guest, std::move(*frame));
    }
    if (guest.connection.ended()) drop(guest);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::system) throw;
    setup_.log(LogLevel::debug, "the rendezvous dropped a connection: {}", error.what());
    drop(guest);
  }
}

void Server::handle(Guest& guest, Frame frame) {
  if (!guest.claim) {
    if (frame.kind != Message::hello) return drop(guest);
    hear_hello(guest, frame.body);
  } else if (frame.kind == Message::record && !guest.waiting) {
    collect(guest, std::move(frame.body));
  } else if (frame.kind == Message::timed_out) {
    const auto milliseconds = WireReader(frame.body).value<std::int64_t>();
    // Otherwise the answer that it waited for has crossed this message.
    if (guest.waiting) close_with(overdue(static_cast<double>(milliseconds) / 1000));
  } else if (frame.kind == Message::failure) {
    close_with(decode_error(frame.body));
  } else {
    drop(guest);
  }
}

void Server::hear_hello(Guest& guest, std::string_view hello) {
  if (guest.of_another_user) return turn_away(guest, "belongs to another user");
  const std::optional<Claim> claim = decode_hello(hello, guest.challenge, key_);
  if (!claim) return turn_away(guest, "belongs to another job, or has another RINGFOLD_TOKEN");
  guest.connection.send(pack(Message::admitted, encode_admission(hello, key_)));
  admit(guest, *claim);
}

void Server::turn_away(Guest& guest, const char* why) {
  refusal_ = why;
  const Error refusal(
      ErrorCode::mismatch,
      fmt::format("the rendezvous {}; give the ranks of a job one user and token, and a port or "
                  "unique id of their own",
                  why));
  guest.connection.send(pack(Message::failure, encode(refusal)));
  drop(guest);
}

void Server::admit(Guest& guest, const Claim& claim) {
  pulses_.prepare(guest.connection.socket());
  guest.claim = claim;
  guest.waiting = true;
  if (claims_.empty()) round_ = Patience(kNoTimeout);
  next_arrival_ = Patience(setup_.arrival_timeout);

  claims_.push_back(claim);
  claimed_.resize(std::max<std::size_t>(claimed_.size(), claim.size));
  if (claimed_[claim.rank] || claim.size != claims_[0].size) close_soon();
  claimed_[claim.rank] = true;
  if (claims_.size() < claimed_.size()) return;
  if (first_departure_ || find_conflict(claims_)) return close_with(overdue(0));
  start();
}

void Server::collect(Guest& guest, std::string record) {
  guest.waiting = true;
  records_[guest.claim->rank] = std::move(record);
  if (records_in_++ == 0) round_ = Patience(kNoTimeout);
  if (records_in_ < records_.size()) return;
  records_in_ = 0;
  answer_all(pack(Message::records, encode(records_)));
}

void Server::drop(Guest& guest) {
  guest.dropped = true;
  if (!guest.claim || phase_ == Phase::closing) return;
  const Error departure = (guest.connection.cut_off() ? cut_off_early : left_early)(*guest.claim);
  if (phase_ == Phase::running) return close_with(departure);
  if (!first_departure_) first_departure_ = departure;
  close_soon();
}

void Server::watch_pulses() {
  if (!pulses_.round_due()) return;
  for (Guest& guest : guests_) {
    if (!guest.claim || guest.dropped) continue;
    guest.connection.check_pulse(pulses_);
    if (guest.connection.ended()) drop(guest);
  }
}

void Server::watch_clock() {
  if (phase_ == Phase::closing) return;
  if (phase_ == Phase::arriving && next_arrival_.expired()) {
    close_with(overdue(next_arrival_.seconds_waited()));
  } else if (Clock::now() >= close_at_) {
    close_with(overdue(round_.seconds_waited()));
  } else if (round_.warning_due()) {
    const bool anyone_waits = phase_ == Phase::arriving ? !claims_.empty() : records_in_ > 0;
    if (anyone_waits) warn_of_missing(setup_.log, missing_ranks(), round_.seconds_waited());
  }
}

void Server::start() {
  stop_admitting();
  phase_ = Phase::running;
  records_.resize(claims_.size());
  answer_all(pack(Message::welcome, encode(make_welcome())));
}

Welcome Server::make_welcome() const {
  const std::string this_host = host_identity();
  Welcome welcome;
  welcome.one_host = on_one_host(claims_);
  for (const Guest& guest : guests_) {
    if (!guest.claim) continue;
    if (guest.claim->host_identity != this_host) {
      const SocketAddress reached = SocketAddress::of(guest.connection.socket());
      if (!reached.is_loopback()) welcome.outside_address = reached.host();
    } else if (guest.claim->pid == getpid()) {
      welcome.hosting_rank = guest.claim->rank;
    }
  }
  return welcome;
}

void Server::answer_all(const Packet& packet) {
  for (Guest& guest : guests_) {
    guest.waiting = false;
    if (!guest.dropped) guest.connection.send(packet);
  }
}

// Comes before any answer that lets a rank go on: that rank may be back at once for the next job
// on this port, and must not find this server.
void Server::stop_admitting() {
  // Unlike close(), this also ends the copy that a child process may hold.
  for (const Descriptor& listener : setup_.listeners) shutdown(listener.get(), SHUT_RDWR);
  setup_.listeners.clear();
  for (Guest& guest : guests_) guest.dropped |= !guest.claim;
}

void Server::close_soon() { close_at_ = std::min(close_at_, deadline_after(kLatecomerTime)); }

void Server::close_with(const Error& cause) {
  if (phase_ == Phase::closing) return;
  stop_admitting();
  phase_ = Phase::closing;
  last_word_ = cause;
  // After a timeout there is a rank that is known not to be reading.
  close_at_ = deadline_after(cause.code() == ErrorCode::timeout ? kAnswerTime : kDeliveryTime);
  answer_all(pack(Message::failure, encode(cause)));
}

std::vector<int> Server::missing_ranks() const {
  std::vector<bool> present(claimed_.size());
  for (const Guest& guest : guests_) {
    if (guest.waiting) present[guest.claim->rank] = true;
  }
  std::vector<int> missing;
  for (int rank = 0; rank < std::ssize(present); ++rank) {
    if (!present[rank]) missing.push_back(rank);
  }
  return missing;
}

// Why the present wait cannot end.
Error Server::overdue(double seconds) const {
  if (first_departure_) return *first_departure_;
  if (auto conflict = find_conflict(claims_)) return *conflict;
  const std::vector<int> missing = missing_ranks();
  if (close_requested_ || missing.empty()) {
    return {ErrorCode::peer_failed,
            "the process that hosts the rendezvous left before all ranks had started"};
  }
  if (phase_ != Phase::arriving) return timed_out(Awaited::record, missing, seconds);
  const Error late = timed_out(Awaited::arrival, missing, seconds);
  const std::string note =
      refusal_ != nullptr ? fmt::format("; a caller was turned away that {}", refusal_) : "";
  return {late.code(), late.what() + note, late.culprit()};
}

}  // namespace ringfold::detail
