#include "engine/health/bulletin.hpp"

#include <algorithm>
#include <span>

#include "base/wire.hpp"

namespace ringfold::detail {
namespace {

class Encoder {
 public:
  void operator()(const Failure& failure) {
    out_.value(failure.group).value(failure.from_call);
    error(failure.error);
  }

  void operator()(const Excuse& excuse) {
    out_.value(excuse.error.has_value());
    if (excuse.error) error(*excuse.error);
  }

  void operator()(const Farewell& farewell) {
    out_.value(farewell.group).value(farewell.last_finished).value(farewell.after);
  }

  void operator()(const Question& question) { out_.value(question.group); }

  void operator()(const Answer& answer) {
    out_.value(answer.group).value(answer.history.whole);
    for (const Signature& call : first(answer.history.calls, kMostReportedCalls)) {
      out_.value(call.envelope());
    }
    for (const WaitReport& wait : first(answer.waits, kMostReportedWaits)) {
      out_.value(wait.group).value(wait.kind).value(wait.blocks).value(wait.waited_ms);
      for (const int peer : first(wait.peers, kMostReportedPeers)) out_.value(peer);
      text(wait.call);
    }
  }

  // Two bytes a rank, so that the largest group's fits in a message.
  void operator()(const Vote& vote) {
    const Ballot& ballot = vote.ballot;
    out_.value(vote.group).value(vote.round).value(ballot.allows_minority).value(ballot.withdrawn);
    std::vector<bool> survives(ballot.standings.size());
    for (const int rank : ballot.survivors) survives[rank] = true;
    out_.value(static_cast<std::uint32_t>(survives.size()));
    for (std::size_t rank = 0; rank < survives.size(); ++rank) {
      out_.value(ballot.standings[rank]).value<bool>(survives[rank]);
    }
    out_.value(ballot.leader).value(ballot.proposer);
  }

  std::string encode(const Bulletin& bulletin) {
    out_.value(static_cast<std::uint8_t>(bulletin.index()));
    std::visit(*this, bulletin);
    return out_.bytes();
  }

 private:
  // Writes their number.
  template <typename T>
  std::span<const T> first(const std::vector<T>& items, std::size_t most) {
    const std::size_t count = std::min(items.size(), most);
    out_.value(static_cast<std::uint32_t>(count));
    return {items.data(), count};
  }

  void text(std::string_view whole) { out_.text(whole.substr(0, kLongestBulletinText)); }

  void error(const Error& told) {
    out_.value(told.code()).value(told.culprit());
    text(told.what());
  }

  WireWriter out_;
};

// The members of a braced list are read in order.
class Parser {
 public:
  Parser(std::string_view message, int world_size) : in_(message), world_size_(world_size) {}

  bool done() const { return in_.done(); }

  Bulletin next() {
    switch (within<std::uint8_t>(0, std::variant_size_v<Bulletin> - 1)) {
      case 0: return Failure{word(), word(), error()};
      case 1: return flag() ? Excuse{error()} : Excuse{};
      case 2: return Farewell{word(), word(), within({}, Farewell::After::shrinking)};
      case 3: return Question{word()};
      case 4: return answer();
      default: return Vote{word(), word(), ballot()};
    }
  }

 private:
  static void require(bool holds) {
    if (!holds) fail(ErrorCode::mismatch, "a bulletin from a peer is garbled");
  }

  template <typename T>
  T within(T least, T most) {
    const T value = in_.value<T>();
    require(value >= least && value <= most);
    return value;
  }

  std::uint64_t word() { return in_.value<std::uint64_t>(); }
  bool flag() { return within<std::uint8_t>(0, 1) != 0; }
  std::size_t count(std::size_t most) { return within(0U, static_cast<std::uint32_t>(most)); }

  std::string text() {
    const std::string_view whole = in_.text();
    require(whole.size() <= kLongestBulletinText);
    return std::string(whole);
  }

  Error error() {
    const ErrorCode code = within(ErrorCode::invalid_argument, ErrorCode::internal);
    const int culprit = within(Error::kNoRank, world_size_ - 1);
    return {code, text(), culprit};
  }

  Answer answer() {
    Answer answer{.group = word(), .history = {.whole = flag()}};
    answer.history.calls.resize(count(kMostReportedCalls));
    for (Signature& call : answer.history.calls) call = Signature(in_.value<transport::Envelope>());
    answer.waits.resize(count(kMostReportedWaits));
    for (WaitReport& wait : answer.waits) {
      wait = {word(), within({}, WaitKind::device_collective), flag(), in_.value<std::uint32_t>()};
      wait.peers.resize(count(kMostReportedPeers));
      for (int& peer : wait.peers) peer = within(0, world_size_ - 1);
      wait.call = text();
    }
    return answer;
  }

  Ballot ballot() {
    Ballot ballot{.allows_minority = flag(), .withdrawn = flag()};
    const auto size = static_cast<int>(count(world_size_));
    for (int rank = 0; rank < size; ++rank) {
      ballot.standings.push_back(within({}, Standing::given_up));
      if (flag()) ballot.survivors.push_back(rank);
    }
    ballot.leader = within(0, size - 1);
    ballot.proposer = within(Ballot::kNobody, size - 1);
    return ballot;
  }

  WireReader in_;
  int world_size_;
};

}  // namespace

std::string encode(const Bulletin& bulletin) { return Encoder().encode(bulletin); }

std::vector<Bulletin> parse_bulletins(std::string_view message, int world_size) {
  std::vector<Bulletin> bulletins;
  for (Parser parser(message, world_size); !parser.done();) bulletins.push_back(parser.next());
  return bulletins;
}

}  // namespace ringfold::detail
