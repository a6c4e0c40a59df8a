// What is particular to the rendezvous server: its port, its strangers and its lifetime.

#include <dlfcn.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <random>

#include "base/wire.hpp"
#include "bootstrap/client.hpp"
#include "bootstrap/connection.hpp"
#include "bootstrap/interfaces.hpp"
#include "bootstrap/local_user.hpp"
#include "bootstrap/master.hpp"
#include "bootstrap/server.hpp"
#include "tests/bootstrap/jobs.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/two_hosts.hpp"

namespace ringfold::test {
namespace {

using namespace detail;

SocketAddress loopback(std::uint16_t port) { return *parse_address("127.0.0.1", port); }

bool readable(const Descriptor& socket, int milliseconds) {
  pollfd event{socket.get(), POLLIN, 0};
  return poll(&event, 1, milliseconds) > 0;
}

// A connection that the rendezvous on this port has greeted.
Connection call(std::uint16_t port, Nonce* challenge = nullptr) {
  Connection connection;
  std::optional<Frame> greeting;
  EXPECT(eventually([&] {
    int error = 0;
    connection = Connection(start_connect(loopback(port), error));
    return error == 0 && readable(connection.socket(), 30000) &&
           (greeting = connection.receive(kMaxControlBytes)).has_value();
  }));
  if (challenge != nullptr) *challenge = decode_greeting(greeting->body).value();
  return connection;
}

Message next_message(Connection& connection) {
  std::optional<Frame> frame;
  EXPECT(eventually([&] { return (frame = connection.receive(kMaxControlBytes)).has_value(); }));
  return frame->kind;
}

std::string hello_of(int rank, int size, const Nonce& challenge) {
  return encode_hello(Claim::of_this_process(rank, size), challenge, rendezvous_key({}, ""));
}

Packet raw(std::string bytes) { return std::make_shared<const std::string>(std::move(bytes)); }

// Plays another program on a port, which says the same to every caller.
void serve_reply(const Descriptor& listener, const std::string& reply,
                 const std::atomic<int>& callers_left) {
  std::vector<Connection> callers;
  while (callers_left > 0) {
    if (!readable(listener, 5)) continue;
    callers.emplace_back(accept_from(listener)).send(raw(reply));
  }
}

}  // namespace

TEST_CASE("one port serves job after job, whether the last one started or failed") {
  const ReservedPort port;
  const Ranks kind = GENERATE(as<Ranks>(), Ranks::threads, kDefaultRanks);
  const Resources before = Resources::now();
  check_ranks(4, kind, [&](int rank) {
    const auto join = [&](int as_rank) {
      return join_at_master("127.0.0.1", port.number(), as_rank, 4, kPatient);
    };
    for (int job = 0; job < 20; ++job) {
      check_rounds(*join(rank));
      expect_blame(ErrorCode::mismatch, 1, "twice", [&] { join(rank == 2 ? 1 : rank); });
      const auto exchange = join(rank);
      if (rank == job % 4) exchange->abandon({ErrorCode::system, "no luck"});
      expect_error(ErrorCode::system, "no luck", [&] { exchange->all_gather(""); });
    }
  });
  CHECK(eventually([&] { return Resources::now() == before; }));
}

TEST_CASE("ranks may reach a loopback rendezvous by either family") {
  const ReservedPort port;
  const std::string six = has_ipv6() ? "::1" : "127.0.0.1";
  const std::string master = GENERATE_REF(as<std::string>(), "LocalHost", "127.0.0.2", six);
  const std::string hosts[] = {master, "127.0.0.1", "[" + six + "]", "localhost"};
  check_ranks(4, kDefaultRanks, [&](int rank) {
    check_rounds(*join_at_master(hosts[rank], port.number(), rank, 4, kPatient));
  });
}

TEST_CASE("strangers disturb nothing") {
  const ReservedPort port;
  std::vector<Connection> strangers;
  const auto pester = [&] {
    const auto say = [&](Packet packet) {
      strangers.push_back(call(port.number()));
      strangers.back().send(std::move(packet));
    };
    // More silent ones than the server keeps.
    for (int count = 0; count < 300; ++count) strangers.push_back(call(port.number()));
    call(port.number());
    say(raw("GET / HTTP/1.1\r\n\r\n"));
    say(raw(WireWriter().value(Message::hello).value(~std::uint64_t{0}).bytes()));
    say(pack(Message::failure, encode(Error(ErrorCode::internal, "not a rank's"))));
    say(pack(Message::record, "early"));
    Nonce challenge{};
    strangers.push_back(call(port.number(), &challenge));
    strangers.back().send(pack(Message::hello, hello_of(7, 2, challenge)));
    // Good on that connection, and a replay on any other.
    const std::string hello = hello_of(1, 2, challenge);
    say(pack(Message::hello, hello));
    EXPECT(next_message(strangers.back()) == Message::failure);
    say(raw(pack(Message::hello, hello)->substr(0, 20)));
    std::mt19937_64 random(seed());
    for (std::size_t length = 0; length < hello.size(); length += 5) {
      say(pack(Message::hello, hello.substr(0, length)));
      std::string noise(length, '\0');
      for (char& byte : noise) byte = static_cast<char>(random());
      say(pack(Message::hello, noise));
    }
    const Venue wrong_token{Venue::Kind::unique_id, {loopback(port.number())}, {std::byte{1}}};
    expect_error(ErrorCode::mismatch, "another job", [&] { join_at(wrong_token, 1, 2, kPatient); });
  };
  check_ranks(2, Ranks::threads, [&](int rank) {
    if (rank == 1) pester();
    check_rounds(*join_at_master("127.0.0.1", port.number(), rank, 2, kPatient));
  });
}

TEST_CASE("a rank with another token is turned away, and both sides name the setting") {
  const ReservedPort port;
  const bool by_id = GENERATE(false, true);
  const bool comes_back = GENERATE(false, true);
  const JoinOptions right{.timeout = 60s, .interface_name = "lo", .token = "sesame"};
  const UniqueId id = by_id ? open_rendezvous(right) : UniqueId();
  check_ranks(3, Ranks::threads, [&](int rank) {
    const auto join = [&](int as_rank, const JoinOptions& options) {
      return by_id ? join_by_unique_id(id, as_rank, 3, options)
                   : join_at_master("127.0.0.1", port.number(), as_rank, 3, options);
    };
    JoinOptions options = right;
    if (rank == 1) {
      for (const char* token : {"", "Sesame"}) {
        expect_error(ErrorCode::mismatch, "RINGFOLD_TOKEN",
                     [&] { join(2, {.timeout = 60s, .token = token}); });
      }
      if (!comes_back) options.timeout = 100ms;
    }
    if (comes_back) return check_rounds(*join(rank, options));
    if (rank == 2) return;
    const Error error =
        expect_error(ErrorCode::timeout, "RINGFOLD_TOKEN", [&] { join(rank, options); });
    EXPECT(std::string_view(error.what()).find("sesame") == std::string::npos);
  });
}

TEST_CASE("a rank sends no token, and trusts no rendezvous that cannot prove it") {
  const Descriptor listener = listen_on(loopback(0));
  const std::uint16_t port = SocketAddress::of(listener).port();
  check_ranks(2, Ranks::threads, [&](int rank) {
    if (rank == 1) {
      expect_error(ErrorCode::timeout, "does not know the job's secret", [&] {
        join_at_master("127.0.0.1", port, 1, 2, {.timeout = 0ms, .token = "sesame"});
      });
      return;
    }
    EXPECT(readable(listener, 30000));
    Connection caller(accept_from(listener));
    caller.send(pack(Message::greeting, encode_greeting(fresh_nonce())));
    std::optional<Frame> hello;
    EXPECT(eventually([&] { return (hello = caller.receive(kMaxControlBytes)).has_value(); }));
    const Secret key = rendezvous_key({}, "sesame");
    EXPECT(hello->body.find("sesame") == std::string::npos);
    EXPECT(hello->body.find(WireWriter().value(key).bytes()) == std::string::npos);
    caller.send(pack(Message::admitted, encode_admission(hello->body, rendezvous_key({}, ""))));
  });
}

TEST_CASE("a loopback rendezvous admits only its own user", "[netns]") {
  if (geteuid() != 0) {
    WARN("SKIPPED: only root can become another user");
    return;
  }
  const ReservedPort port;
  MemoryStore notes;
  const std::string host =
      GENERATE(as<std::string>(), "127.0.0.1", has_ipv6() ? "::1" : "127.0.0.2");
  check_ranks(3, Ranks::processes, [&](int rank) {
    const auto join = [&](int as) { return join_at_master(host, port.number(), as, 2, kPatient); };
    if (rank == 1) EXPECT(eventually([&] { return notes.get("tried").has_value(); }));
    if (rank < 2) return check_rounds(*join(rank));
    const std::shared_ptr<void> on_return(nullptr, [&](void*) { notes.set("tried", ""); });
    EXPECT(setuid(65534) == 0);
    expect_error(ErrorCode::mismatch, "another user", [&] { join(1); });
    // A caller that does not mind whose rendezvous it is.
    Nonce challenge{};
    Connection caller = call(port.number(), &challenge);
    caller.send(pack(Message::hello, hello_of(1, 2, challenge)));
    EXPECT(next_message(caller) == Message::failure);
  });
}

TEST_CASE("a caller on loopback is known, whatever address it calls from", "[netns]") {
  const std::string failures = run_on_two_hosts([](const TwoHosts&) {
    const Descriptor listener = listen_on(*parse_address("127.0.0.1", 0));
    const Descriptor caller(socket(AF_INET, SOCK_STREAM, 0));
    const SocketAddress from = *parse_address("10.9.0.1", 0);
    const SocketAddress to = SocketAddress::of(listener);
    EXPECT(bind(caller.get(), from.get(), from.length()) == 0);
    EXPECT(connect(caller.get(), to.get(), to.length()) == 0);
    Descriptor accepted;
    EXPECT(eventually([&] { return static_cast<bool>(accepted = accept_from(listener)); }));
    EXPECT(user_of_peer(accepted) == PeerUser::own);
  });
  CHECK(failures == "");
}

TEST_CASE("a rank that dies while others are still to come is named, also to a latecomer") {
  const ReservedPort port;
  check_ranks(2, Ranks::threads, [&](int rank) {
    if (rank == 1) {
      Nonce challenge{};
      Connection victim = call(port.number(), &challenge);
      victim.send(pack(Message::hello, hello_of(2, 4, challenge)));
      EXPECT(next_message(victim) == Message::admitted);
    }
    expect_blame(ErrorCode::peer_failed, 2, "died",
                 [&] { join_at_master("127.0.0.1", port.number(), rank, 4, kPatient); });
  });
}

TEST_CASE("a port that another program has is reported") {
  const Descriptor listener = listen_on(loopback(0));
  const std::uint16_t port = SocketAddress::of(listener).port();
  const std::string reply = GENERATE("SSH-2.0-other\r\n", "");
  std::atomic<int> callers_left = 2;
  check_ranks(
      2, Ranks::threads,
      [&](int rank) {
        const std::shared_ptr<void> on_return(nullptr, [&](void*) { --callers_left; });
        // Silence may be a slow rank 0, so only rank 0 itself can be sure.
        const bool sure = rank == 0 || !reply.empty();
        expect_error(
            sure ? ErrorCode::invalid_setting : ErrorCode::timeout,
            sure ? "not ringfold; choose another MASTER_PORT" : "does not answer as ringfold",
            [&] { join_at_master("127.0.0.1", port, rank, 2, {100ms}); });
      },
      [&] { serve_reply(listener, reply, callers_left); });
}

TEST_CASE("a rendezvous of another version is reported") {
  const Descriptor listener = listen_on(loopback(0));
  const std::uint16_t port = SocketAddress::of(listener).port();
  const Packet greeting =
      pack(Message::greeting, WireWriter().value(kMagic).value(kProtocolVersion + 1).bytes());
  std::atomic<int> callers_left = 1;
  check_ranks(
      1, Ranks::threads,
      [&](int) {
        const std::shared_ptr<void> on_return(nullptr, [&](void*) { --callers_left; });
        expect_error(ErrorCode::mismatch, "another version",
                     [&] { join_at_master("127.0.0.1", port, 1, 2, kPatient); });
      },
      [&] { serve_reply(listener, *greeting, callers_left); });
}

TEST_CASE("a stopped rank 0 is named") {
  Job job(Way::master_ipv4);
  MemoryStore notes;
  check_ranks(2, Ranks::processes, [&](int rank) {
    if (rank == 0) notes.set("pid", std::to_string(getpid()));
    const auto exchange = job.join(rank, 2, rank == 0 ? kPatient : JoinOptions{500ms});
    if (rank == 0) {
      EXPECT(eventually([&] { return notes.get("resumed").has_value(); }));
      return;
    }
    const pid_t pid = std::stoi(notes.get("pid").value());
    kill(pid, SIGSTOP);
    const std::shared_ptr<void> on_return(nullptr, [&](void*) {
      kill(pid, SIGCONT);
      notes.set("resumed", "");
    });
    expect_blame(ErrorCode::timeout, 0, "stopped answering", [&] { check_rounds(*exchange); });
  });
}

// UBSan needs free descriptors to check a vtable, and reports a false fault without them.
TEST_CASE("a rendezvous that runs out of descriptors says so", "[unsanitized]") {
  Job job(Way::master_ipv4);
  check_ranks(13, Ranks::processes, [&](int rank) {
    if (rank > 0) {
      try {
        job.join(rank, 13, {2s});
      } catch (const Error&) {
        // Which error depends on whether this rank got in before the limit was reached.
      }
      return;
    }
    const auto most = static_cast<rlim_t>(Resources::now().descriptors + 10);
    const rlimit limit{most, most};
    setrlimit(RLIMIT_NOFILE, &limit);
    expect_error(ErrorCode::system, "ulimit -n", [&] { job.join(0, 13); });
  });
}

TEST_CASE("rank 0 hears why its rendezvous closed before letting it in") {
  std::vector<Descriptor> listeners;
  listeners.push_back(listen_on(SocketAddress::resolve("127.0.0.1", 0).front()));
  Venue venue{Venue::Kind::master, {SocketAddress::of(listeners.front())}};
  venue.hosted = host_server({std::move(listeners), Token{}, 1ms, Log()});
  REQUIRE(eventually([&] { return why_closed(*venue.hosted).has_value(); }));
  const Error cause = *why_closed(*venue.hosted);
  expect_error(cause.code(), cause.what(), [&] { join_at(venue, 0, 2, kPatient); });
}

TEST_CASE("a zeroed or garbled unique id is refused") {
  expect_error(ErrorCode::invalid_argument, "all zeros",
               [] { join_by_unique_id({}, 0, 1, kPatient); });
  const UniqueId id = open_on_loopback();
  for (std::size_t index = 0; index < id.bytes.size(); ++index) {
    UniqueId garbled = id;
    garbled.bytes[index] ^= std::byte{4};
    expect_error(ErrorCode::invalid_argument, "garbled",
                 [&] { join_by_unique_id(garbled, 0, 1, kPatient); });
  }
  CHECK(join_by_unique_id(id, 0, 1, kPatient)->size() == 1);
}

TEST_CASE("a unique id may be on IPv6, and not on an unknown interface") {
  expect_error(ErrorCode::invalid_setting, "lo (127.0.0.1)", [] {
    open_rendezvous({60s, "nowhere0"});
  });
  const std::string address = has_ipv6() ? "::1" : "127.0.0.1";
  const UniqueId id = open_rendezvous({60s, address});
  check_ranks(3, kDefaultRanks, [&](int rank) {
    EXPECT(join_by_unique_id(id, rank, 3, kPatient)->host_address() == address);
  });
}

TEST_CASE("an unused unique id closes by itself") {
  const Resources before = Resources::now();
  open_on_loopback(20ms);
  CHECK(eventually([&] { return Resources::now() == before; }));
  close_hosted_servers();
}

TEST_CASE("a unique id serves one job") {
  const UniqueId id = open_on_loopback();
  CHECK(join_by_unique_id(id, 0, 1, kPatient)->size() == 1);
  expect_error(ErrorCode::peer_failed, "has closed",
               [&] { join_by_unique_id(id, 0, 1, kPatient); });
}

TEST_CASE("a forked rank holds none of the rendezvous's descriptors") {
  const Resources before = Resources::now();
  const UniqueId id = open_on_loopback();
  check_ranks(2, Ranks::processes, [&](int rank) {
    check_rounds(*join_by_unique_id(id, rank, 2, kPatient));
    EXPECT(Resources::now().descriptors == before.descriptors);
  });
  close_hosted_servers();
}

TEST_CASE("the creator of a unique id may be a rank, and go right after its last round") {
  const bool killed = GENERATE(false, true);
  constexpr int kSize = 16;
  MemoryStore notes;
  const std::string failures = run_ranks(kSize, Ranks::processes, [&](int rank) {
    if (rank == 3) notes.set("id", WireWriter().value(open_on_loopback().bytes).bytes());
    EXPECT(eventually([&] { return notes.get("id").has_value(); }));
    const auto id = WireReader(*notes.get("id")).value<UniqueId>();
    const auto exchange = join_by_unique_id(id, rank, kSize, kPatient);
    EXPECT(exchange->all_gather(std::string(kMaxRecordBytes, 'x')).size() == kSize);
    if (!killed) return;
    notes.set(std::to_string(rank), "");
    for (int peer = 0; rank == 3 && peer < kSize; ++peer) {
      EXPECT(eventually([&] { return notes.get(std::to_string(peer)).has_value(); }));
    }
    if (rank == 3) raise(SIGKILL);
    expect_blame(ErrorCode::peer_failed, 3, "died", [&] { exchange->all_gather(""); });
  });
  CHECK(failures == (killed ? "rank 3 died of signal 9\n" : ""));
}

TEST_CASE("an open rendezvous does not hold up exit") {
  CHECK(run_ranks(1, Ranks::processes, [](int) {
          open_on_loopback(kNoTimeout);
          std::exit(7);
        }) == "rank 0 exited with status 7\n");
}

TEST_CASE("an open rendezvous goes when the library is unloaded") {
  const Resources before = Resources::now();
  void* library = dlopen(UNLOADED_MODULE, RTLD_NOW);
  REQUIRE(library != nullptr);
  reinterpret_cast<void (*)()>(dlsym(library, "open_one_rendezvous"))();
  CHECK(Resources::now().threads == before.threads + 1);
  dlclose(library);
  CHECK(eventually([&] { return Resources::now() == before; }));
  // Its fork handlers must have gone with it.
  check_ranks(1, Ranks::processes, [](int) {});
}

}  // namespace ringfold::test
