#include "engine/postbox.hpp"

#include <algorithm>
#include <cstring>

#include "base/errors.hpp"
#include "engine/departures.hpp"
#include "engine/runtime.hpp"
#include "ringfold/communicator.hpp"

namespace ringfold::detail {
namespace {

bool wants(const Transfer& receive, const Letter& letter) {
  return (receive.peer == kAnySource || receive.peer == letter.source) &&
         (receive.label.tag == kAnyTag || receive.label.tag == letter.label.tag);
}

std::string type_of(const Label& label) {
  if (label.type != DataType::opaque) return std::string(to_string(label.type));
  return fmt::format("{}-byte opaque", label.element_bytes);
}

std::string describe(const Transfer& transfer) {
  return fmt::format(
      "a {} with {}", transfer.sends ? "send" : "receive",
      transfer.label.tag == kAnyTag ? "any tag" : fmt::format("tag {}", transfer.label.tag));
}

}  // namespace

Postbox::Postbox(Roster& roster, OperationQueue& finished)
    : roster_(roster), finished_(finished), others_(roster.members) {
  others_.erase(others_.begin() + roster.rank);
}

MailLine& Postbox::line_to(int peer) {
  return lines_.try_emplace(peer, roster_, peer, static_cast<Office&>(*this)).first->second;
}

void Postbox::post(Transfer& transfer) {
  unfinished_.push_back(&transfer);
  transfer.place = unfinished_.size() - 1;
  transfer.result.algorithm = "direct";
  transfer.result.transport = roster_.transports;
  if (!transfer.sends) return post_receive(transfer);
  if (transfer.peer == roster_.rank) {
    deliver({transfer.peer, transfer.label, transfer.data});
    return complete(transfer);
  }
  if (const int peer = roster_.members[transfer.peer]; has_left(roster_, peer, Deadline::max())) {
    blame_departure(roster_, peer, describe(transfer));
  }
  transfer.result.bound_bytes = transfer.label.bytes();
  line_to(transfer.peer).send(transfer);
}

void Postbox::post_receive(Transfer& receive) {
  const auto oldest = std::find_if(kept_.begin(), kept_.end(),
                                   [&](const Kept& kept) { return wants(receive, kept.letter); });
  if (oldest != kept_.end()) {
    if (take(receive, oldest->letter)) kept_.erase(oldest);
    return;
  }
  const bool any = receive.peer == kAnySource;
  for (int peer = any ? 0 : receive.peer; peer < (any ? roster_.size() : receive.peer + 1);
       ++peer) {
    if (peer != roster_.rank) line_to(peer);
  }
  waiting_.push_back(&receive);
}

bool Postbox::expects(int source) const {
  return std::any_of(waiting_.begin(), waiting_.end(), [&](const Transfer* receive) {
    return receive->peer == source || receive->peer == kAnySource;
  });
}

void Postbox::deliver(const Letter& letter) {
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    Transfer& receive = **next;
    if (!wants(receive, letter)) {
      ++next;
      continue;
    }
    next = waiting_.erase(next);
    if (take(receive, letter)) return;
  }
  Kept& kept = kept_.emplace_back(Kept{letter});
  if (letter.offer == 0) kept.payload.assign(letter.payload, letter.payload + letter.label.bytes());
  kept.letter.payload = kept.payload.data();
}

// Returns false, having finished the receive with an error, if the letter does not suit it.
bool Postbox::take(Transfer& receive, const Letter& letter) {
  const Label& theirs = letter.label;
  const Label& ours = receive.label;
  const bool same_type = theirs.type == ours.type && theirs.element_bytes == ours.element_bytes;
  if (!same_type || theirs.count > ours.count) {
    const int sender = roster_.members[letter.source];
    receive.refusal = Error(
        ErrorCode::invalid_argument,
        fmt::format("rank {} sent {} {} elements with tag {}, but the receive's data {} {} {} "
                    "elements; the message stays for a receive that fits",
                    sender, theirs.count, type_of(theirs), theirs.tag,
                    same_type ? "is too short, with" : "is of another type, with", ours.count,
                    type_of(ours)),
        sender);
    receive.error = &*receive.refusal;
    complete(receive);
    return false;
  }
  receive.matched = true;
  receive.stall.note_progress();
  receive.peer = receive.result.source = letter.source;
  receive.label = theirs;
  receive.result.tag = theirs.tag;
  receive.result.count = theirs.count;
  if (letter.offer != 0) {
    line_to(letter.source).claim(receive, letter.offer);
  } else {
    if (theirs.count != 0) std::memmove(receive.data, letter.payload, theirs.bytes());
    complete(receive);
  }
  return true;
}

void Postbox::complete(Transfer& transfer) {
  Transfer* last = unfinished_.back();
  unfinished_[*transfer.place] = last;
  last->place = transfer.place;
  unfinished_.pop_back();
  transfer.place.reset();
  finished_.push(transfer);
}

bool Postbox::advance() {
  bool moved = false;
  for (auto& [peer, line] : lines_) moved |= line.advance();
  return moved;
}

Stall::Wait Postbox::wait_of(const Transfer& transfer) const {
  const bool any = transfer.peer == kAnySource;
  const std::size_t named = transfer.peer != roster_.rank ? 1 : 0;
  return {.peers = any ? others_ : std::span(roster_.members).subspan(transfer.peer, named),
          .any_will_do = any,
          .timeout = transfer.timeout,
          .call = [&transfer] { return describe(transfer); }};
}

void Postbox::report_waits(std::vector<WaitReport>& waits) const {
  for (const Transfer* transfer : unfinished_) {
    if (transfer->detached || !transfer->blocks()) continue;
    waits.push_back(transfer->stall.report(roster_, wait_of(*transfer), true));
  }
}

Deadline Postbox::watch(Deadline now) {
  for (auto& [peer, line] : lines_) line.note_progress();
  Deadline next = Deadline::max();
  for (Transfer* transfer : unfinished_) {
    if (!transfer->detached) {
      next = std::min(next, transfer->stall.watch(roster_, wait_of(*transfer), now));
    } else if (!transfer->matched && has_left(roster_, roster_.members[transfer->peer], now)) {
      // Nobody is waiting for it, so that nobody ever takes it is no error.
      line_to(transfer->peer).withdraw(*transfer);
      transfer->withdrawn = true;
      complete(*transfer);
      return {};
    }
  }
  return next;
}

void Postbox::abandon(std::unique_ptr<Transfer>& transfer) {
  std::erase_if(detached_, [](const auto& old) { return old->done.load(); });
  if (!transfer->place || transfer->matched) return;
  if (!transfer->sends) {
    waiting_.remove(transfer.get());
    transfer->withdrawn = true;
    return complete(*transfer);
  }
  detached_.reserve(detached_.size() + 1);
  transfer->copy.assign(transfer->data, transfer->data + transfer->label.bytes());
  transfer->data = transfer->copy.data();
  transfer->detached = true;
  detached_.push_back(std::move(transfer));
}

void Postbox::fail_all(const Error& error) noexcept {
  lines_.clear();
  waiting_.clear();
  kept_.clear();
  while (!unfinished_.empty()) {
    unfinished_.back()->error = &error;
    complete(*unfinished_.back());
  }
}

}  // namespace ringfold::detail
