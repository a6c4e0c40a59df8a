#include "transports/mpi/link.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <span>
#include <utility>

namespace ringfold::detail::mpi {
namespace {

using transport::ChannelId;

enum class Kind : std::uint32_t { message, credit, closures, greeting };

// Credit that no message has carried back is sent by itself once there is this much.
constexpr std::uint32_t kCreditBatch = 2 * transport::kMaxMessageBytes;
constexpr std::uint32_t kWindow =
    transport::kMinCredit * transport::kMaxMessageBytes + kCreditBatch;

// An unused link connects after all, rather than remember closed channels for ever.
constexpr std::size_t kMostUntoldClosures = 1024;

// Bounds the number of MPI requests, as well as the bytes.
std::uint32_t cost_of(std::size_t bytes) {
  return static_cast<std::uint32_t>(std::max(bytes, std::size_t{8} << 10));
}

}  // namespace

// Its size keeps the payload as aligned as the buffer.
struct Link::Header {
  Kind kind = Kind::message;
  std::uint32_t credit = 0;
  ChannelId channel = 0;
  transport::Envelope envelope{};
  std::uint64_t padding = 0;

  static Header of(const Buffer& frame) {
    Header header;
    std::memcpy(&header, frame.data(), sizeof header);
    return header;
  }
};

class Link::End final : public transport::Channel {
 public:
  End(Link& link, ChannelId id) : link_(link), id_(id), line_(link.lines_[id]) {}
  ~End() override { link_.close(id_); }

  bool writable(std::size_t bytes) override { return line_.spent + cost_of(bytes) <= kWindow; }

  std::byte* reserve(std::size_t bytes, const std::byte*) override {
    reserved_ = Buffer(sizeof(Header) + bytes);
    return reserved_.data() + sizeof(Header);
  }

  void send(const transport::Envelope& envelope, const std::byte* data, std::size_t bytes,
            bool) override {
    Buffer frame = std::move(reserved_);
    line_.spent += cost_of(bytes);
    if (link_.is_gone() || line_.closed_there) return;
    if (frame.size() != sizeof(Header) + bytes || data != frame.data() + sizeof(Header)) {
      Buffer copy(sizeof(Header) + bytes);
      std::copy_n(data, bytes, copy.data() + sizeof(Header));
      frame = std::move(copy);
    }
    last_ =
        link_.send({Kind::message, std::exchange(line_.owed, 0), id_, envelope}, std::move(frame));
  }

  bool flushed() override { return link_.is_gone() || link_.post_.has_left(link_.peer_, last_); }

  const transport::Message* poll() override {
    if (line_.inbox.empty()) return nullptr;
    const Buffer& frame = line_.inbox.front();
    polled_ = {Header::of(frame).envelope, frame.size() - sizeof(Header),
               frame.data() + sizeof(Header)};
    return &polled_;
  }

  const std::byte* fetch(std::byte*) override { return polled_.data; }

  void release() override {
    line_.owed += cost_of(polled_.bytes);
    line_.inbox.pop_front();
    if (line_.owed < kCreditBatch || link_.is_gone() || line_.closed_there) return;
    link_.send({Kind::credit, std::exchange(line_.owed, 0), id_}, Buffer(sizeof(Header)));
  }

  // No memory of the caller's is ever kept.
  void cancel() noexcept override {}

 private:
  Link& link_;
  ChannelId id_;
  Line& line_;
  Buffer reserved_;
  std::uint64_t last_ = 0;
  transport::Message polled_;
};

std::unique_ptr<transport::Channel> Link::open(ChannelId id) {
  return std::make_unique<End>(*this, id);
}

void Link::greet() { greeting_ = send({Kind::greeting}, Buffer(sizeof(Header))); }

std::uint64_t Link::send(const Header& header, Buffer frame) {
  note_use();
  std::memcpy(frame.data(), &header, sizeof header);
  return post_.send({peer_, Topic::frames, std::move(frame)});
}

void Link::note_use() {
  if (!std::exchange(used_, true) && !closures_.empty()) with_closures_.push_back(this);
}

void Link::close(ChannelId id) {
  Line& line = lines_.at(id);
  line.closed_here = true;
  line.inbox.clear();
  if (line.closed_there || is_gone()) lines_.erase(id);
  if (is_gone()) return;
  if (used_ && closures_.empty()) with_closures_.push_back(this);
  closures_.push_back(id);
  if (closures_.size() == kMostUntoldClosures) note_use();
}

void Link::send_closures() {
  const std::vector<ChannelId> ids = std::exchange(closures_, {});
  if (is_gone()) return;
  const std::span bytes = std::as_bytes(std::span(ids));
  Buffer frame(sizeof(Header) + bytes.size());
  std::ranges::copy(bytes, frame.data() + sizeof(Header));
  send({Kind::closures}, std::move(frame));
}

void Link::accept(Buffer frame) noexcept {
  if (is_gone()) return;
  if (frame.size() == 0) {
    gone_ = "closed its context or finalised MPI";
  } else if (frame.size() < sizeof(Header)) {
    gone_ = "sent a message that is not valid";
  } else {
    try {
      file(std::move(frame));
    } catch (const std::bad_alloc&) {
      // With a frame lost, later ones would be taken for it.
      gone_ = "was cut off, for want of memory here";
    }
  }
}

void Link::file(Buffer frame) {
  note_use();
  const Header header = Header::of(frame);
  if (header.kind == Kind::greeting) {
    greeted_ = true;
  } else if (header.kind == Kind::closures) {
    for (std::size_t at = sizeof header; at + sizeof(ChannelId) <= frame.size();
         at += sizeof(ChannelId)) {
      ChannelId id = 0;
      std::memcpy(&id, frame.data() + at, sizeof id);
      Line& line = lines_[id];
      line.closed_there = true;
      if (line.closed_here) lines_.erase(id);
    }
  } else {
    Line& line = lines_[header.channel];
    line.spent -= header.credit;
    if (header.kind == Kind::message && !line.closed_here) line.inbox.push_back(std::move(frame));
  }
}

}  // namespace ringfold::detail::mpi
