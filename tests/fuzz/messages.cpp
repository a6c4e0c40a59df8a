// What a peer says once it has been admitted. An input's first byte chooses who hears the rest.
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "engine/health/bulletin.hpp"
#include "engine/health/verdict.hpp"
#include "transports/tcp/protocol.hpp"
#include "transports/tcp/tcp.hpp"
#include "transports/ucx/protocol.hpp"
#include "wires.hpp"

namespace ringfold::fuzz {
namespace {

using namespace detail;
using transport::kMaxMessageBytes;

enum Hearer : char { tcp_link, ucx_link, health, hearers };

// The first three are the peer's, and the others this rank's, on one of a few channels.
enum Deed : char { says, pads, hangs_up, reads, lands, sends, closes, sleeps, deeds };

// A real transport, whose only peer is a socket.
class TcpPair {
 public:
  TcpPair() {
    const transport::Peer peer{0, "", false};
    link_ = own_->connect({&peer, 1}, {}).front().link;
    const tcp::Address address = tcp::Address::unpack(own_->address());
    socket_ = dial(loopback(port_in(address.listener)));
    say(Doorkeeper(setup_of(0), tcp::kMagic).call(1, address.challenge), socket_);
    while (!is_ready(socket_, POLLIN)) own_->progress();
  }

  void perform(Script& script) {
    static const std::vector<char> padding(kMaxMessageBytes, 'p');
    const unsigned deed = script.byte();
    End& end = ends_[deed / deeds % ends_.size()];
    if (deed % deeds >= reads && !end.channel && !end.closed) {
      end.channel = link_->open(&end - ends_.data());
    }
    switch (deed % deeds) {
      case says: put(socket_, script.piece()); break;
      case pads: put(socket_, {padding.data(), std::size_t{script.byte()} << 10}); break;
      case hangs_up: ::shutdown(socket_.get(), SHUT_WR); break;
      case reads: receive(end, false); break;
      case lands: receive(end, true); break;
      case sends:
        if (const std::size_t bytes = std::size_t{script.byte()} << 10;
            end.channel && end.channel->writable(bytes)) {
          end.channel->send({}, reinterpret_cast<const std::byte*>(padding.data()), bytes, false);
        }
        break;
      case closes: end.close(); break;
      default: own_->arm(); own_->disarm();
    }
  }

  // Returns whether the peer has kept to the protocol.
  bool finish() {
    ::shutdown(socket_.get(), SHUT_WR);
    while (link_->gone().empty()) own_->progress();
    expect(!link_->may_be_alive(), "a peer that has closed is not silent");
    for (End& end : ends_) receive(end, false);
    return link_->gone() == "closed its connection";
  }

 private:
  struct End {
    // Exactly as long as its message, so that any excess is seen.
    std::unique_ptr<std::byte[]> landing;
    bool fetching = false;
    bool closed = false;
    std::unique_ptr<transport::Channel> channel;

    void close() {
      channel.reset();
      landing.reset();
      closed = true;
    }
  };

  void receive(End& end, bool into_landing) {
    own_->progress();
    while (const transport::Message* message = end.channel ? end.channel->poll() : nullptr) {
      expect(message->bytes <= kMaxMessageBytes, "a message is within the limit");
      if (!std::exchange(end.fetching, true) && into_landing) {
        end.landing.reset(new std::byte[message->bytes]);
      }
      const std::byte* data = message->data ? message->data : end.channel->fetch(end.landing.get());
      if (data == nullptr) return;
      copy_.assign(data, data + message->bytes);
      end.channel->release();
      end.landing.reset();
      end.fetching = false;
    }
  }

  std::unique_ptr<transport::Transport> own_ = make_tcp_transport(setup_of(1));
  transport::Link* link_ = nullptr;
  Descriptor socket_;
  std::array<End, 3> ends_;
  std::vector<std::byte> copy_;
};

bool try_tcp(Script script) {
  TcpPair pair;
  for (int count = 0; count < 64 && !script.done(); ++count) pair.perform(script);
  return pair.finish();
}

// The link itself cannot run without UCX, so this is only the check that it makes of each frame.
bool try_ucx(Script script) {
  // As if some had been sent.
  ucx::Credit credit{.own = detail::kWindow / 2};
  while (!script.done()) {
    ucx::Frame frame;
    script.take(sizeof frame).copy(reinterpret_cast<char*>(&frame), sizeof frame);
    const std::size_t attached = script.byte();
    if (!credit.admit(frame, attached)) return false;
    expect(credit.own <= detail::kWindow && credit.peers <= detail::kWindow,
           "credit stays in the window");
    expect(!frame.is_message() || frame.bytes <= kMaxMessageBytes, "a message is within the limit");
    expect(attached == 0 || attached == frame.bytes, "a payload is as long as its frame says");
  }
  return true;
}

bool try_bulletins(std::string_view message) {
  constexpr int kWorldSize = 5;
  std::vector<Bulletin> bulletins;
  try {
    bulletins = parse_bulletins(message, kWorldSize);
  } catch (const Error& error) {
    expect(error.code() == ErrorCode::mismatch, "a garbled bulletin is a mismatch");
    return false;
  }
  Histories histories;
  for (const Bulletin& bulletin : bulletins) {
    const std::string again = encode(bulletin);
    expect(encode(parse_bulletins(again, kWorldSize).at(0)) == again,
           "a bulletin can be passed on");
    if (const auto* answer = std::get_if<Answer>(&bulletin)) {
      histories.try_emplace(static_cast<int>(histories.size() % kWorldSize), answer->history);
    }
  }
  const std::optional<Verdict> verdict = weigh_histories(histories, kWorldSize, "world");
  expect(!verdict || histories.contains(verdict->error.culprit()), "only who was heard is blamed");
  return true;
}

std::string some_bulletins() {
  const Error error(ErrorCode::timeout, "rank 2 is late", 2);
  const Answer answer{1, {{Signature(8, {})}}, {{.peers = {0, 4}, .call = "call 3"}}};
  const Answer other{1, {{Signature(7, {})}}};
  const Vote vote{1, 1, {.standings = {Standing::present, Standing::ended}, .survivors = {0}}};
  return encode(Failure{1, 2, error}) + encode(Excuse{error}) + encode(Farewell{1, 9}) +
         encode(Question{1}) + encode(answer) + encode(other) + encode(vote);
}

std::string deed(Deed what, int channel, const std::string& details = {}) {
  return static_cast<char>(channel * deeds + what) + details;
}

std::string says_frame(const tcp::Frame& frame, const std::string& payload = {}) {
  return deed(says, 0, piece(bytes_of(frame) + payload));
}

}  // namespace

std::vector<std::string> seeds() {
  const auto to = [](Hearer hearer, const std::string& bytes) { return char{hearer} + bytes; };
  const std::string large = says_frame({1, 100 << 10}) + deed(pads, 0, {50});
  const std::string its_rest = deed(pads, 0, {50});
  return {
      to(tcp_link,
         says_frame({0, 3}, "abc") + says_frame({2, 0}) + deed(reads, 0) + deed(sleeps, 2)),
      to(tcp_link, large + deed(lands, 1) + its_rest + deed(lands, 1)),
      to(tcp_link, large + deed(reads, 1) + deed(closes, 1) + its_rest +
                       says_frame({1, tcp::Frame::kClosed})),
      to(tcp_link, deed(sends, 0, {2}) + says_frame({0, tcp::Frame::kCreditOnly, 2048})),
      to(health, some_bulletins()),
      to(ucx_link,
         bytes_of(ucx::Frame{0, 8, 1024}) + '\10' + bytes_of(ucx::Frame{0, 70000}) + '\0'),
  };
}

bool try_input(std::string_view input) {
  Script script(input);
  switch (script.byte() % hearers) {
    case tcp_link: return try_tcp(script);
    case ucx_link: return try_ucx(script);
    default: return try_bulletins(script.rest());
  }
}

}  // namespace ringfold::fuzz
