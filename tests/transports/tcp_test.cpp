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
#include "tests/transports/letters.hpp"
#include "transports/tcp/protocol.hpp"

namespace ringfold::test {
namespace {

using detail::Descriptor;
using detail::tcp::Frame;
using detail::tcp::Hello;
using detail::tcp::kWindow;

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

Frame frame_of(transport::ChannelId id, const Letter& letter) {
  return {id, static_cast<std::uint32_t>(letter.bytes), 0, letter.envelope()};
}

// Rank 0 has a transport; rank 1 has a bare socket, on which Hellos have been exchanged.
void check_against_socket(const Body& real, const std::function<void(Rank&, Descriptor&)>& bare) {
  const std::string failures = run_unconnected(tcp(), 2, kDefaultRanks, [&](Rank& me) {
    me.make();
    Descriptor socket;
    if (me.rank() == 0) {
      me.connect_to_all();
      real(me);
    } else {
      socket = dial(me.address_of(0));
      write_record(socket, Hello{.job_id = me.setup.job_id, .from = 1, .to = 0});
      await_event(socket, POLLIN);
      Hello answer;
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
      write_record(stranger(), Hello{.from = 1, .to = 0});
      write_record(stranger(), Hello{.job_id = me.setup.job_id, .from = 7, .to = 0});
      write_record(stranger(), Hello{.job_id = me.setup.job_id, .from = 1, .to = 1});
      write_record(stranger(), Hello{.magic = {}, .job_id = me.setup.job_id, .from = 1, .to = 0});
    }
    me.connect_to_all();
    exchange_letters(me, 1, 20);
    EXPECT(!dial(me.address_of(1 - me.rank())));
    me.meet();
  });
}

TEST_CASE("tcp: a refused connection fails at once, and names the address") {
  check_pair([](Rank& me) {
    me.make();
    if (me.rank() == 0) me.destroy();
    me.meet_idle();
    if (me.rank() == 0) return;
    const std::string failure = me.connect({0}, std::chrono::hours(1))[0].failure;
    EXPECT(failure == "cannot be reached at " + me.address_of(0) + ": Connection refused");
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
    EXPECT(!channel->flushed());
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
  const Fault fault =
      GENERATE(Fault{"too long", {{2, kMaxMessageBytes + 1}}},
               Fault{"credit that it never had", {{2, Frame::kCreditOnly, 1}}},
               Fault{"had closed", {{2, Frame::kClosed}, {2, 0}}},
               Fault{"beyond its credit",
                     std::vector<Frame>(kWindow / detail::tcp::charge(0) + 1, Frame{2, 0})});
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
          EXPECT(channel->fetch(landing.data()) == nullptr);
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
  constexpr std::uint64_t kRounds = 3 * kWindow / detail::tcp::charge(0);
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
          EXPECT(reply.is_message() && reply.credit == detail::tcp::charge(0));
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
