// What only TCP can meet: strangers, bad frames, and a stream cut at awkward places.
#include "transports/tcp/tcp.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>

#include "base/socket.hpp"
#include "tests/support/catch.hpp"
#include "tests/transports/cuts.hpp"
#include "tests/transports/letters.hpp"
#include "transports/tcp/protocol.hpp"

namespace ringfold::test {
namespace {

using detail::Descriptor;
using detail::Doorkeeper;
using detail::kWindow;
using detail::Password;
using detail::tcp::Address;
using detail::tcp::Frame;
using detail::tcp::kMagic;

Subject tcp() { return {"tcp", detail::make_tcp_transport}; }

void await_event(const Descriptor& socket, short event) {
  pollfd watched{socket.get(), event, 0};
  EXPECT(::poll(&watched, 1, std::chrono::milliseconds(kPatience).count()) == 1);
}

// Empty if refused.
Descriptor dial(const std::string& address) {
  const auto port = static_cast<std::uint16_t>(std::stoi(address.substr(address.rfind(':') + 1)));
  int error = 0;
  Descriptor socket = start_connect(detail::SocketAddress::resolve("127.0.0.1", port)[0], error);
  if (!socket) return {};
  await_event(socket, POLLOUT);
  return connect_error(socket) == 0 ? std::move(socket) : Descriptor();
}

// Gives up quietly if the other end has.
void write_all(const Descriptor& socket, const void* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    await_event(socket, POLLOUT);
    const ssize_t taken =
        ::send(socket.get(), static_cast<const char*>(data) + done, bytes - done, MSG_NOSIGNAL);
    if (taken < 0) return;
    done += static_cast<std::size_t>(taken);
  }
}

template <typename Record>
void write_record(const Descriptor& socket, const Record& record) {
  write_all(socket, &record, sizeof record);
}

// What a rank with this setup would say to rank `to`, at this address.
Password call_of(const transport::Setup& setup, int to, const std::string& address) {
  return Doorkeeper(setup, kMagic).call(to, Address::unpack(address).challenge);
}

Frame frame_of(transport::ChannelId id, const Letter& letter) {
  return {id, static_cast<std::uint32_t>(letter.bytes), 0, letter.envelope()};
}

// Rank 0 has a transport; rank 1 has a bare socket, on which Passwords have been exchanged.
void check_against_socket(const Body& real, const std::function<void(Rank&, Descriptor&)>& bare) {
  const std::string failures = run_unconnected(tcp(), 2, kDefaultRanks, [&](Rank& me) {
    me.make();
    Descriptor socket;
    if (me.rank() == 0) {
      me.connect_to_all();
      real(me);
    } else {
      socket = dial(me.address_of(0));
      write_record(socket, call_of(me.setup, 0, me.address_of(0)));
      await_event(socket, POLLIN);
      Password answer;
      EXPECT(::recv(socket.get(), &answer, sizeof answer, 0) == sizeof answer);
      bare(me, socket);
    }
    me.meet_idle();
  });
  INFO(failures);
  CHECK(failures.empty());
}

void check_pair(const Body& body) {
  const std::string failures = run_unconnected(tcp(), 2, kDefaultRanks, body);
  INFO(failures);
  CHECK(failures.empty());
}

}  // namespace

TEST_CASE("tcp: strangers at the listener disturb nothing, and it closes after connect") {
  check_pair([](Rank& me) {
    me.make();
    std::vector<Descriptor> strangers;
    if (me.rank() == 1) {
      const auto stranger = [&]() -> Descriptor& {
        return strangers.emplace_back(dial(me.address_of(0)));
      };
      for (int silent = 0; silent < 100; ++silent) EXPECT(static_cast<bool>(stranger()));
      stranger().reset();
      write_all(stranger(), "GET / HTTP/1.1\r\n", 16);
      write_all(stranger(), Letter{}.contents(), 5000);
      for (int slow = 0; slow < 100; ++slow) write_all(stranger(), "r", 1);
      const std::string address = me.address_of(0);
      const auto call_as = [&](const std::function<void(transport::Setup&)>& change) {
        transport::Setup setup = me.setup;
        change(setup);
        write_record(stranger(), call_of(setup, 0, address));
      };
      call_as([](transport::Setup& setup) { setup.secret.back() ^= std::byte{1}; });
      call_as([](transport::Setup& setup) { setup.job_id.back() ^= std::byte{1}; });
      call_as([](transport::Setup& setup) { setup.rank = 7; });
      write_record(stranger(), call_of(me.setup, 1, address));
      // As if recorded at another listener.
      write_record(stranger(), call_of(me.setup, 0, me.address_of(1)));
      for (std::size_t at = 0; at < sizeof(Password); at += 3) {
        Password garbled = call_of(me.setup, 0, address);
        reinterpret_cast<std::byte*>(&garbled)[at] ^= std::byte{1};
        write_record(stranger(), garbled);
      }
    }
    me.connect_to_all();
    exchange_letters(me, 1, 20);
    EXPECT(!dial(me.address_of(1 - me.rank())));
    me.meet();
  });
}

TEST_CASE("tcp: a call that is replayed disturbs nothing") {
  const std::string failures = run_unconnected(tcp(), 3, kDefaultRanks, [](Rank& me) {
    me.make();
    std::vector<Descriptor> sockets;
    if (me.rank() == 0) {
      // Rank 2 never calls, so the listener stays open.
      me.connect_to_all(Proof::none);
      receive(me, *me.link(1).open(1), {5, 0});
      me.meet();
      receive(me, *me.link(1).open(2), {7, 0});
      return me.meet();
    }
    const Password call = call_of(me.setup, 0, me.address_of(0));
    for (std::uint64_t turn = 0; me.rank() == 1 && turn < 2; ++turn) {
      const Descriptor& socket = sockets.emplace_back(dial(me.address_of(0)));
      write_record(socket, call);
      write_record(socket, frame_of(1 + turn, {5 + turn, 0}));
      await_event(socket, POLLIN);
      Password reply;
      EXPECT((::recv(socket.get(), &reply, sizeof reply, 0) > 0) == (turn == 0));
    }
    me.meet_idle();
    if (me.rank() == 1) write_record(sockets[0], frame_of(2, {7, 0}));
    me.meet_idle();
  });
  INFO(failures);
  CHECK(failures.empty());
}

TEST_CASE("tcp: a listener that cannot prove the secret is not taken for the peer") {
  const Descriptor listener = listen_on(detail::SocketAddress::resolve("127.0.0.1", 0)[0]);
  const std::string failures = run_unconnected(tcp(), 2, Ranks::threads, [&](Rank& me) {
    me.make();
    if (me.rank() == 1) {
      const transport::Peer peer{
          0, Address{{}, detail::SocketAddress::of(listener).to_string()}.pack()};
      const auto outcomes = me.transport().connect({&peer, 1}, Clock::now() + kPatience);
      EXPECT(outcomes[0].failure.find("not that rank of this job") != std::string::npos);
      return me.meet_idle();
    }
    await_event(listener, POLLIN);
    const Descriptor socket = accept_from(listener);
    await_event(socket, POLLIN);
    Password echo;
    EXPECT(::recv(socket.get(), &echo, sizeof echo, 0) == sizeof echo);
    std::swap(echo.from, echo.to);
    write_record(socket, echo);
    me.meet_idle();
  });
  INFO(failures);
  CHECK(failures.empty());
}

TEST_CASE("tcp: a stopped peer is never gone, and one that is cut off soon is", "[netns]") {
  const std::string failures = run_stop_and_cut(tcp());
  INFO(failures);
  CHECK(failures.empty());
}

TEST_CASE("tcp: a peer cannot make a link keep ever more channels") {
  check_against_socket(
      [](Rank& me) {
        me.wait([&] { return !me.link().gone().empty(); });
        EXPECT(me.link().gone().find("too many channels") != std::string::npos);
      },
      [](Rank&, Descriptor& socket) {
        std::vector<Frame> frames;
        while (frames.size() <= detail::kMostChannels)
          frames.push_back({frames.size(), Frame::kClosed});
        write_all(socket, frames.data(), frames.size() * sizeof(Frame));
      });
}

TEST_CASE("tcp: a refused connection fails at once, and names the address") {
  check_pair([](Rank& me) {
    me.make();
    if (me.rank() == 0) me.destroy();
    me.meet_idle();
    if (me.rank() == 0) return;
    const std::string failure = me.connect({0}, std::chrono::hours(1))[0].failure;
    EXPECT(failure == "cannot be reached at " + Address::unpack(me.address_of(0)).listener +
                          ": Connection refused");
  });
}

TEST_CASE("tcp: what was sent to a peer that was never reached does not count as flushed") {
  check_pair([](Rank& me) {
    me.make();
    if (me.rank() == 0) me.destroy();
    me.meet_idle();
    if (me.rank() == 0) return;
    me.connect_to_all(Proof::none);
    const ChannelPtr channel = me.link().open(1);
    EXPECT(channel->flushed() && try_send(*channel, {1, 8}));
    me.wait([&] { return !me.link().gone().empty(); });
    EXPECT(!channel->flushed() && !me.link().may_be_alive());
  });
}

TEST_CASE("tcp: closed channels do not connect an unused link, until there are very many") {
  check_pair([](Rank& me) {
    me.make();
    if (me.rank() == 0) me.destroy();
    me.meet_idle();
    if (me.rank() == 0) return;
    me.connect_to_all(Proof::none);
    transport::ChannelId id = 0;
    while (id < 100) me.link().open(id++);
    EXPECT(!me.try_for_a_moment([&] { return !me.link().gone().empty(); }));
    while (id < 2000) me.link().open(id++);
    me.wait([&] { return !me.link().gone().empty(); });
  });
}

TEST_CASE("tcp: a bad frame ends the link, after the good ones before it") {
  struct Fault {
    std::string named;
    std::vector<Frame> frames;
  };
  const Fault fault = GENERATE(
      Fault{"too long", {{2, kMaxMessageBytes + 1}}},
      Fault{"credit that it never had", {{2, Frame::kCreditOnly, 1}}},
      Fault{"had closed", {{2, Frame::kClosed}, {2, 0}}},
      Fault{"beyond its credit", std::vector<Frame>(kWindow / detail::charge(0) + 1, Frame{2, 0})});
  INFO(fault.named);
  check_against_socket(
      [&](Rank& me) {
        me.wait([&] { return !me.link().gone().empty(); });
        EXPECT(me.link().gone().find(fault.named) != std::string::npos);
        EXPECT(try_receive(*me.link().open(1), {5, 0}));
      },
      [&](Rank&, Descriptor& socket) {
        write_record(socket, frame_of(1, {5, 0}));
        write_all(socket, fault.frames.data(), fault.frames.size() * sizeof(Frame));
      });
}

TEST_CASE("tcp: frames may arrive a byte at a time") {
  const std::vector<Letter> letters{{1, 3}, {2, 0}, {3, 50}};
  check_against_socket(
      [&](Rank& me) {
        const ChannelPtr channel = me.link().open(1);
        Landing landing;
        for (const Letter& letter : letters) receive(me, *channel, letter, &landing);
      },
      [&](Rank&, Descriptor& socket) {
        const auto drip = [&](const void* data, std::size_t bytes) {
          for (std::size_t i = 0; i < bytes; ++i) {
            write_all(socket, static_cast<const char*>(data) + i, 1);
            std::this_thread::sleep_for(std::chrono::microseconds(200));
          }
        };
        for (const Letter& letter : letters) {
          const Frame frame = frame_of(1, letter);
          drip(&frame, sizeof frame);
          drip(letter.contents(), letter.bytes);
        }
      });
}

TEST_CASE("tcp: half a payload moves to a late landing, is dropped on cancel, or never arrives") {
  enum class Then { rest_comes, cancel, peer_closes };
  const Then then = GENERATE(Then::rest_comes, Then::cancel, Then::peer_closes);
  const Letter large{1, 60000};
  const Letter next{2, 8};
  const std::size_t half = large.bytes / 2;
  check_against_socket(
      [&](Rank& me) {
        const ChannelPtr channel = me.link().open(1);
        me.wait([&] { return channel->poll() != nullptr; });
        me.try_for_a_moment([] { return false; });
        std::vector<std::byte> landing(large.bytes);
        EXPECT(channel->fetch(landing.data()) == nullptr);
        if (then == Then::cancel) channel->cancel();
        me.meet_idle();
        if (then == Then::peer_closes) {
          me.wait([&] { return !me.link().gone().empty(); });
          EXPECT(channel->fetch(landing.data()) == nullptr && !me.link().may_be_alive());
          return;
        }
        receive(me, *me.link().open(2), next);
        if (then == Then::cancel) {
          EXPECT(std::count(landing.data() + half, landing.data() + 2 * half, std::byte{}) == half);
        } else {
          EXPECT(channel->fetch(landing.data()) == landing.data() && large.matches(landing.data()));
        }
      },
      [&](Rank& me, Descriptor& socket) {
        write_record(socket, frame_of(1, large));
        write_all(socket, large.contents(), half);
        me.meet_idle();
        if (then == Then::peer_closes) return socket.reset();
        write_all(socket, large.contents() + half, half);
        write_record(socket, frame_of(2, next));
        write_all(socket, next.contents(), next.bytes);
      });
}

TEST_CASE("tcp: credit rides on the replies of a ping-pong") {
  constexpr std::uint64_t kRounds = 3 * kWindow / detail::charge(0);
  check_against_socket(
      [](Rank& me) {
        const ChannelPtr channel = me.link().open(1);
        for (std::uint64_t number = 0; number < kRounds; ++number) {
          receive(me, *channel, {number, 0});
          send(me, *channel, {number, 0});
        }
      },
      [](Rank&, Descriptor& socket) {
        Frame reply;
        for (std::uint64_t number = 0; number < kRounds; ++number) {
          write_record(socket, Frame{1, 0, reply.credit, Letter{number, 0}.envelope()});
          await_event(socket, POLLIN);
          EXPECT(::recv(socket.get(), &reply, sizeof reply, 0) == sizeof reply);
          EXPECT(reply.is_message() && reply.credit == detail::charge(0));
        }
      });
}

TEST_CASE("tcp: tiny socket buffers cut every write and read short") {
  const std::vector<int> inherited = open_descriptors();
  const auto shrink_buffers = [&] {
    for (const int descriptor : open_descriptors()) {
      if (std::count(inherited.begin(), inherited.end(), descriptor) == 1) continue;
      for (const int option : {SO_SNDBUF, SO_RCVBUF}) {
        const int bytes = 4096;
        ::setsockopt(descriptor, SOL_SOCKET, option, &bytes, sizeof bytes);
      }
      const int segment = 1000;
      ::setsockopt(descriptor, IPPROTO_TCP, TCP_MAXSEG, &segment, sizeof segment);
    }
  };
  check_pair([&](Rank& me) {
    me.make();
    // An accepted socket takes after its listener, and so agrees on small segments.
    if (me.rank() == 0) shrink_buffers();
    me.meet_idle();
    me.connect_to_all();
    me.meet_idle();
    if (me.rank() == 1) shrink_buffers();
    me.meet_idle();
    exchange_letters(me, 3, 60);
    me.meet();
  });
}

}  // namespace ringfold::test
