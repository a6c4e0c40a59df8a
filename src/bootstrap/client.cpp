#include "bootstrap/client.hpp"

#include <cerrno>

#include "base/wire.hpp"
#include "bootstrap/connection.hpp"
#include "bootstrap/interfaces.hpp"
#include "bootstrap/local_user.hpp"
#include "bootstrap/member.hpp"
#include "bootstrap/patience.hpp"

namespace ringfold::detail {
namespace {

// For a rendezvous that is known to be open, waiting longer would not help.
constexpr double kInvitationSeconds = 30;

// Runs whenever a wait wakes, and returns by when it must run again. It may throw.
using Chore = std::function<Deadline()>;

// False if the deadline came first.
bool await_event(pollfd event, Deadline deadline) {
  do {
    const int ready = poll(&event, 1, poll_timeout(deadline));
    if (ready > 0) return true;
    if (ready < 0 && errno != EINTR) fail_system("poll");
  } while (Clock::now() < deadline);
  return false;
}

// Nothing if the deadline or the end of the stream came first.
std::optional<Frame> await_frame(Connection& connection, Deadline deadline, const Chore& chore,
                                 std::size_t limit = kMaxControlBytes) {
  for (;;) {
    connection.flush();
    if (auto frame = connection.receive(limit)) return frame;
    const Deadline until = chore ? std::min(deadline, chore()) : deadline;
    if (connection.ended()) return std::nullopt;
    if (!await_event(connection.interest(), until) && until == deadline) return std::nullopt;
  }
}

// An empty descriptor, with `error` set, if it fails.
Descriptor connect_to(const SocketAddress& address, Deadline deadline, const Chore& chore,
                      int& error) {
  Descriptor socket = start_connect(address, error);
  if (!socket) return {};
  bool ended = false;
  while (!ended && Clock::now() < deadline) {
    ended = await_event({socket.get(), POLLOUT, 0}, chore ? std::min(deadline, chore()) : deadline);
  }
  error = ended ? connect_error(socket) : ETIMEDOUT;
  // Calling a local port where nobody listens, a socket may be given that port and reach itself.
  if (error == 0 &&
      SocketAddress::of(socket).to_string() == SocketAddress::peer_of(socket).to_string()) {
    error = ECONNREFUSED;
  }
  return error == 0 ? std::move(socket) : Descriptor();
}

enum class Greeting { none, foreign, other_version, ours };

Greeting await_greeting(Connection& connection, Deadline deadline, const Chore& chore,
                        Nonce& challenge) {
  try {
    const std::optional<Frame> frame = await_frame(connection, deadline, chore);
    if (!frame) return Greeting::none;
    if (frame->kind != Message::greeting) return Greeting::foreign;
    const std::optional<Nonce> found = decode_greeting(frame->body);
    if (!found) return Greeting::other_version;
    challenge = *found;
    return Greeting::ours;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::mismatch) throw;
    return Greeting::foreign;
  }
}

class Client final : public Member {
 public:
  Client(Venue venue, int rank, int size, const JoinOptions& options)
      : Member(rank, size, options),
        venue_(std::move(venue)),
        hosting_rank_(venue_.kind == Venue::Kind::unique_id ? Error::kNoRank : 0),
        pulses_(options.link_timeout) {}

  ~Client() override {
    // Unlike close(), this reaches the server even if a child process holds a copy of the socket.
    if (admitted_) shutdown(connection_.socket().get(), SHUT_WR);
    connection_ = {};
    // The server of a unique id goes on for its job if this rank never became part of that.
    if (venue_.hosted && (admitted_ || !by_unique_id())) close_hosted_server(*venue_.hosted);
  }

  Secret key() const override { return rendezvous_key(venue_.token, options().token); }

 private:
  bool at_master() const { return venue_.kind == Venue::Kind::master; }
  bool by_unique_id() const { return venue_.kind == Venue::Kind::unique_id; }
  bool invited() const { return venue_.kind == Venue::Kind::invitation; }

  std::string meet() override {
    Patience patience(options().timeout);
    enter(patience);
    const SocketAddress local = SocketAddress::of(connection_.socket());
    const Welcome welcome = decode_welcome(await(Message::welcome, patience, kMaxControlBytes));
    if (!at_master()) hosting_rank_ = welcome.hosting_rank;
    if (local.is_loopback()) {
      return welcome.outside_address.empty() ? local.host() : welcome.outside_address;
    }
    return welcome.one_host ? loopback_addresses().front().host() : local.host();
  }

  std::vector<std::string> gather(std::string_view record) override {
    const Patience patience(options().timeout);
    connection_.send(pack(Message::record, record));
    const std::size_t limit = (kMaxRecordBytes + sizeof(std::uint32_t)) * size();
    return decode_records(await(Message::records, patience, limit), size());
  }

  void announce(const Error& failure) override {
    if (!admitted_) return;
    connection_.send(pack(Message::failure, encode(failure)));
    // The server answers once it has stopped listening, so that a retry cannot find it.
    if (!last_word_heard_) await_frame(connection_, deadline_after(kAnswerTime), {});
  }

  Deadline keep_watch() {
    heed_interruption();
    if (!greeted_) return next_question();
    if (pulses_.round_due()) connection_.check_pulse(pulses_);
    return std::min(next_question(), pulses_.next_round());
  }

  void enter(Patience& patience) {
    const Claim claim = Claim::of_this_process(rank(), size());
    const bool surely_open = invited() && !venue_.look_again;
    for (;; patience.pause()) {
      for (const SocketAddress& address : venue_.addresses) {
        if (knock(address, claim, patience.deadline())) return;
      }
      // Its own server may have failed before letting it in, and will not come back.
      if (const auto cause = venue_.hosted ? why_closed(*venue_.hosted) : std::nullopt)
        throw Error(*cause);
      if (patience.expired() || (surely_open && patience.seconds_waited() > kInvitationSeconds)) {
        fail_to_reach(patience.seconds_waited());
      }
      heed_interruption();
      if (venue_.look_again) venue_.look_again(venue_);
      if (patience.warning_due()) {
        log()(LogLevel::warn, "start-up has waited {:.0f} s for {} at {}: {}",
              patience.seconds_waited(), at_master() ? "rank 0" : "the rendezvous", place_,
              obstacle_);
      }
    }
  }

  // Returns whether this rank was admitted. Throws if another try cannot help.
  bool knock(const SocketAddress& address, const Claim& claim, Deadline deadline) {
    greeted_ = false;
    place_ = address.to_string();
    int error = 0;
    // An address that swallows packets must not keep the others from their turn.
    Descriptor socket = connect_to(address, deadline_after(kAnswerTime), chore_, error);
    if (!socket) {
      note_connect_error(error);
      return false;
    }
    connection_ = Connection(std::move(socket));

    Nonce challenge{};
    switch (await_greeting(connection_, deadline_after(kAnswerTime), chore_, challenge)) {
      case Greeting::ours: break;
      case Greeting::none:
        obstacle_ = "something takes connections there but does not answer as ringfold";
        return false;
      case Greeting::other_version:
        fail(ErrorCode::mismatch,
             "the rendezvous at {} runs another version of ringfold; give all ranks the same",
             place_);
      case Greeting::foreign:
        obstacle_ = "something that is not ringfold listens there";
        if (invited()) return false;
        if (by_unique_id()) fail_closed();
        fail(ErrorCode::invalid_setting,
             "{} is in use by something that is not ringfold; choose another MASTER_PORT", place_);
    }
    return is_own_users() && ask_for_admission(claim, challenge, deadline);
  }

  bool is_own_users() {
    const PeerUser user = user_of_peer(connection_.socket());
    if (user == PeerUser::other && !invited()) {
      fail(
          ErrorCode::mismatch,
          "the rendezvous at {} belongs to another user; run all ranks of a host as one user, with "
          "a port or unique id of their own",
          place_);
    }
    obstacle_ =
        user == PeerUser::other ? "it belongs to another user" : "it did not admit this rank";
    return user == PeerUser::own || user == PeerUser::unknown;
  }

  // This waits to the end, since a second hello would claim the rank twice.
  bool ask_for_admission(const Claim& claim, const Nonce& challenge, Deadline deadline) {
    pulses_.prepare(connection_.socket());
    greeted_ = true;
    const std::string hello = encode_hello(claim, challenge, key());
    connection_.send(pack(Message::hello, hello));
    const std::optional<Frame> answer =
        await_frame(connection_, std::max(deadline, deadline_after(kAnswerTime)), chore_);
    if (!answer) return false;
    if (answer->kind == Message::failure) throw decode_error(answer->body);
    obstacle_ = "what answers there does not know the job's secret, or has another RINGFOLD_TOKEN";
    admitted_ = answer->kind == Message::admitted && is_admission(answer->body, hello, key());
    return admitted_;
  }

  void note_connect_error(int error) {
    if (error == EMFILE || error == ENFILE) {
      fail(ErrorCode::system, "cannot open a socket: {}; raise `ulimit -n`", describe_errno(error));
    }
    if (error == ECONNREFUSED && by_unique_id()) fail_closed();
    obstacle_ = describe_errno(error);
  }

  std::string await(Message expected, const Patience& patience, std::size_t limit) {
    std::optional<Frame> frame = await_frame(connection_, patience.deadline(), chore_, limit);
    if (!frame && !connection_.ended()) {
      // Only the server knows who is missing.
      const std::int64_t waited = options().timeout.count();
      connection_.send(pack(Message::timed_out, WireWriter().value(waited).bytes()));
      frame = await_frame(connection_, deadline_after(kAnswerTime), chore_, limit);
    }
    if (frame && frame->kind == expected) return std::move(frame->body);
    last_word_heard_ = true;
    if (frame && frame->kind == Message::failure) throw decode_error(frame->body);
    if (frame) fail_host(ErrorCode::mismatch, "sent a message out of turn");
    if (connection_.cut_off()) fail_host(ErrorCode::peer_failed, kCutOffEarly);
    if (connection_.ended()) fail_host(ErrorCode::peer_failed, "died or left during start-up");
    fail_host(ErrorCode::timeout, "stopped answering during start-up");
  }

  [[noreturn]] void fail_host(ErrorCode code, std::string_view deed) const {
    if (hosting_rank_ == Error::kNoRank) {
      fail(code,
           "the process that created the unique id {}; it must run until all ranks have started",
           deed);
    }
    blame(code, hosting_rank_, "{}; it hosts the rendezvous at {}", deed, place_);
  }

  [[noreturn]] void fail_closed() const {
    fail(ErrorCode::peer_failed,
         "the unique id's rendezvous at {} has closed: its job has started, failed or timed out, "
         "or its creator has exited; create a new id",
         place_);
  }

  [[noreturn]] void fail_to_reach(double seconds) const {
    if (invited()) {
      blame(ErrorCode::timeout, 0,
            "cannot be reached from rank {} at any address that it offers, such as {} ({}); set "
            "RINGFOLD_IFNAME to an interface that joins the ranks",
            rank(), place_, obstacle_);
    }
    if (by_unique_id()) {
      fail(ErrorCode::timeout,
           "cannot reach the unique id's rendezvous at {} in {:.1f} s ({}); set RINGFOLD_IFNAME "
           "where the id is created",
           place_, seconds, obstacle_);
    }
    if (rank() == 0) {
      blame(ErrorCode::timeout, 0,
            "cannot reach its own rendezvous at {} ({}); MASTER_ADDR must name rank 0's host",
            place_, obstacle_);
    }
    blame(ErrorCode::timeout, 0,
          "never arrived in {:.1f} s: there is no rendezvous at {} ({}); check MASTER_ADDR and "
          "MASTER_PORT, and that the job has not failed, or started with another rank {}",
          seconds, place_, obstacle_, rank());
  }

  Venue venue_;
  int hosting_rank_;
  PulseWatch pulses_;
  const Chore chore_ = [this] { return keep_watch(); };
  Connection connection_;
  std::string place_;     // The address tried last.
  std::string obstacle_;  // Why that try failed.
  bool greeted_ = false;
  bool admitted_ = false;
  bool last_word_heard_ = false;
};

}  // namespace

std::unique_ptr<Exchange> join_at(Venue venue, int rank, int size, const JoinOptions& options) {
  auto client = std::make_unique<Client>(std::move(venue), rank, size, options);
  client->join();
  return client;
}

bool rendezvous_answers(const SocketAddress& address) {
  const Deadline deadline = deadline_after(kAnswerTime);
  int error = 0;
  Connection connection(connect_to(address, deadline, {}, error));
  Nonce challenge{};
  return error == 0 &&
         await_greeting(connection, deadline, {}, challenge) >= Greeting::other_version;
}

}  // namespace ringfold::detail
