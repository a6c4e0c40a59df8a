// All that is said before a connection is trusted. An input's first byte chooses who hears the
// rest.
//
// No fuzzer could guess a proof, so the target makes the right ones, and the input decides whether
// they are used, and how they are damaged.
#include <algorithm>
#include <array>
#include <optional>
#include <thread>

#include "bootstrap/client.hpp"
#include "bootstrap/server.hpp"
#include "transports/tcp/protocol.hpp"
#include "transports/tcp/tcp.hpp"
#include "transports/ucx/lifelines.hpp"
#include "wires.hpp"

namespace ringfold::fuzz {
namespace {

using namespace detail;

enum Hearer : char { server, client, tcp_listener, tcp_caller, ucx_listener, ucx_caller, records };

constexpr const char* kToken = "sesame";

Claim claim_of(int rank, int size) { return {rank, size, 1, 2, "host", "identity"}; }

std::optional<Frame> await_frame(Connection& connection) {
  while (connection.socket()) {
    if (auto frame = connection.receive(1 << 20)) return frame;
    if (connection.ended()) break;
    await(connection.socket(), POLLIN);
  }
  return std::nullopt;
}

// The rendezvous server.

struct Guest {
  explicit Guest(const SocketAddress& address) : connection(dial(address)) {
    if (const auto greeting = await_frame(connection)) challenge = decode_greeting(greeting->body);
  }

  bool enter(const Claim& claim) {
    if (!challenge) return false;
    const Secret key = rendezvous_key({}, kToken);
    const std::string hello = encode_hello(claim, *challenge, key);
    connection.send(pack(Message::hello, hello));
    const std::optional<Frame> answer = await_frame(connection);
    return is_member = answer && is_admission(answer->body, hello, key);
  }

  Connection connection;
  std::optional<Nonce> challenge;
  bool is_member = false;
};

enum Deed : char { enters, says_frame, says_bytes, leaves };

bool try_server(Script script) {
  ServerSetup setup{{}, {}, kNoTimeout, Log(LogLevel::off, 0), kToken, std::chrono::seconds(15)};
  const SocketAddress address =
      SocketAddress::of(setup.listeners.emplace_back(listen_on(loopback())));
  Server rendezvous(std::move(setup));
  std::mutex mutex;
  std::thread serving([&] {
    std::unique_lock lock(mutex);
    rendezvous.serve(lock);
  });

  // All connect first, while the port is certain to be the server's.
  Guest closer(address);
  std::array<Guest, 3> guests{Guest(address), Guest(address), Guest(address)};
  bool admitted = false;
  for (int deeds = 0; deeds < 32 && !script.done(); ++deeds) {
    const unsigned deed = script.byte();
    Guest& guest = guests[deed / 4 % guests.size()];
    if (deed % 4 == enters) {
      const int rank = script.number();
      admitted |= guest.enter(claim_of(rank, script.number()));
    } else if (deed % 4 == says_frame) {
      const auto kind = static_cast<Message>(script.byte());
      guest.connection.send(pack(kind, script.piece()));
    } else if (deed % 4 == says_bytes) {
      put(guest.connection.socket(), script.piece());
    } else {
      guest.connection = {};
    }
    // Half a frame may be out, and a hello would then never be answered.
    guest.challenge.reset();
  }

  // A member's failure closes a rendezvous at once, and so does its leaving a job that has started.
  closer.enter(claim_of(0, kMaxRanks));
  closer.connection.send(pack(Message::failure, encode(Error(ErrorCode::aborted, "enough"))));
  for (Guest& guest : guests) ::shutdown(guest.connection.socket().get(), SHUT_WR);
  serving.join();
  for (Guest& guest : guests) {
    while (const auto frame = guest.is_member ? std::nullopt : await_frame(guest.connection)) {
      expect(frame->kind == Message::failure, "a stranger is told nothing but to go");
    }
  }
  return admitted;
}

// Its client, against a server that is honest for so many steps.

bool try_client(Script script) {
  const unsigned honest_steps = script.byte() % 3;
  const Descriptor listener = listen_on(loopback());
  Connection caller;
  std::thread serving([&] {
    caller = Connection(pick_up(listener));
    // The greeting may come from the input too.
    if (honest_steps > 0) caller.send(pack(Message::greeting, encode_greeting({})));
    const std::optional<Frame> hello = honest_steps > 0 ? await_frame(caller) : std::nullopt;
    if (honest_steps > 1 && hello) {
      caller.send(
          pack(Message::admitted, encode_admission(hello->body, rendezvous_key({}, kToken))));
    }
    put(caller.socket(), script.rest());
    ::shutdown(caller.socket().get(), SHUT_WR);
  });
  bool gathered = false;
  try {
    const auto exchange = join_at({Venue::Kind::master, {SocketAddress::of(listener)}}, 1, 2,
                                  {.log_level = LogLevel::off, .token = kToken});
    expect(honest_steps == 2, "a server that has proved nothing is not believed");
    gathered = exchange->all_gather("mine").size() == 2;
  } catch (const Error& error) {
    expect(error.culprit() >= Error::kNoRank, "a culprit is a rank");
  }
  serving.join();
  return gathered;
}

// The transports. The input is laid over the right Password by exclusive or, and may go on after
// it.

class Damage {
 public:
  explicit Damage(std::string_view mask) : mask_(mask) {}

  void say(const Password& password, const Descriptor& socket) const {
    std::string bytes(mask_);
    const std::string right = bytes_of(password);
    for (std::size_t i = 0; i < std::min(bytes.size(), right.size()); ++i) {
      bytes[i] = static_cast<char>(bytes[i] ^ right[i]);
    }
    put(socket, bytes);
    ::shutdown(socket.get(), SHUT_WR);
  }

  bool judge(bool admitted) const {
    const bool whole = std::min(mask_.find_first_not_of('\0'), mask_.size()) >= sizeof(Password);
    expect(admitted == whole, "the right password is admitted, and no other");
    return admitted;
  }

 private:
  std::string_view mask_;
};

// While `serve` drives the other end. Nothing if the stream ends first.
template <typename Serve>
std::optional<Password> await_password(const Descriptor& socket, const Serve& serve) {
  IncomingPassword incoming;
  while (incoming.hear(socket) == IncomingPassword::Heard::part) serve();
  return incoming.whole() ? std::optional(incoming.password) : std::nullopt;
}

bool try_tcp(bool listens, const Damage& damage) {
  const Doorkeeper other(setup_of(0), tcp::kMagic);
  const Descriptor listener = listen_on(loopback());
  const auto own = make_tcp_transport(setup_of(1));
  const transport::Peer peer{
      0, tcp::Address{other.challenge(), SocketAddress::of(listener).to_string()}.pack(), !listens};
  if (listens) {
    own->connect({&peer, 1}, Deadline::max());
    const tcp::Address address = tcp::Address::unpack(own->address());
    const Descriptor socket = dial(loopback(port_in(address.listener)));
    damage.say(other.call(1, address.challenge), socket);
    return damage.judge(await_password(socket, [&] { own->progress(); }).has_value());
  }
  Descriptor socket;
  std::thread replying([&] {
    socket = pick_up(listener);
    const auto call = await_password(socket, [&] { await(socket, POLLIN); });
    expect(call && other.accepts_call(*call), "a call is right");
    damage.say(other.reply_to(*call), socket);
  });
  const bool linked = own->connect({&peer, 1}, Deadline::max()).front().link != nullptr;
  replying.join();
  return damage.judge(linked);
}

struct LifelineOwner final : ucx::Lifelines::Owner {
  bool admits(int peer) const override { return peer == 0; }
  void on_greeted(int) override { greeted = true; }
  void on_knock_answered(int) override { expect(greeted, "a stranger is not heard"); }
  void on_ended(int, std::string, bool silent) override {
    expect(!silent, "a peer that has closed is not silent");
    ended = true;
  }

  bool greeted = false;
  bool ended = false;
};

bool try_ucx(bool listens, const Damage& damage) {
  const Doorkeeper other(setup_of(0), ucx::kMagic);
  const transport::Setup setup = setup_of(1);
  LifelineOwner owner;
  ucx::Lifelines own(setup, owner);
  const auto serve = [&] { own.serve(); };
  Descriptor socket;
  if (listens) {
    socket = dial(own.address());
    damage.say(other.call(1, own.challenge()), socket);
    await_password(socket, serve);
  } else {
    const Descriptor listener = listen_on(loopback());
    own.dial(0, SocketAddress::of(listener), other.challenge());
    socket = pick_up(listener);
    damage.say(other.reply_to(await_password(socket, serve).value()), socket);
  }
  while ((owner.greeted || !listens) && !owner.ended) serve();
  return damage.judge(owner.greeted);
}

// What also lies in a store, where the input can reach it unsigned.
bool try_records(std::string_view bytes) try {
  const std::vector<std::string> both = decode_records(bytes, 2);
  const std::array claims{decode_claim(both[0]), decode_claim(both[1])};
  for (const Claim& claim : claims) {
    expect(claim.rank >= 0 && claim.rank < claim.size && claim.size <= kMaxRanks, "a rank fits");
  }
  return !find_conflict(claims);
} catch (const Error&) {
  return false;
}

std::string deed(int guest, Deed what, const std::string& details = {}) {
  return static_cast<char>(4 * guest + what) + details;
}

std::string says(int guest, Message kind, const std::string& body) {
  return deed(guest, says_frame, static_cast<char>(kind) + piece(body));
}

}  // namespace

std::vector<std::string> seeds() {
  const auto to = [](Hearer hearer, const std::string& bytes) { return char{hearer} + bytes; };
  const std::string first = deed(0, enters, {0, 2});
  const std::string both = first + deed(1, enters, {1, 2});
  const std::string failure = encode(Error(ErrorCode::timeout, "late", 1));
  const std::string hello = encode_hello(claim_of(1, 2), {}, {});
  const std::string welcome = '\2' + *pack(Message::welcome, encode(Welcome{false, 0, "::1"}));
  const std::string gathered =
      *pack(Message::records, encode(std::array<std::string, 2>{"a", "b"}));
  const std::string right(sizeof(Password), '\0');
  return {
      to(server, both + says(0, Message::record, "a") + says(1, Message::record, "b")),
      to(server, first + says(0, Message::timed_out, bytes_of(std::int64_t{5}))),
      to(server, both + says(1, Message::failure, failure) + deed(0, leaves)),
      to(server, first + deed(1, says_bytes, piece(*pack(Message::hello, hello)))),
      to(client, welcome + gathered + *pack(Message::failure, failure)),
      to(tcp_listener, right + bytes_of(tcp::Frame{})),
      to(tcp_caller, right),
      to(ucx_listener, right + "?!"),
      to(ucx_caller, right + "!?"),
      to(records, encode(std::array{encode(claim_of(0, 2)), encode(claim_of(1, 2))})),
  };
}

bool try_input(std::string_view input) {
  Script script(input);
  switch (const unsigned hearer = script.byte() % (records + 1)) {
    case server: return try_server(script);
    case client: return try_client(script);
    case tcp_listener:
    case tcp_caller: return try_tcp(hearer == tcp_listener, Damage(script.rest()));
    case ucx_listener:
    case ucx_caller: return try_ucx(hearer == ucx_listener, Damage(script.rest()));
    default: return try_records(script.rest());
  }
}

}  // namespace ringfold::fuzz
