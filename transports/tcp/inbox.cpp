#include "transports/tcp/inbox.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace ringfold::detail::tcp {
namespace {

// A large payload tends to be followed by another, which should not pass through the read-ahead.
constexpr std::size_t kAheadOfPayload = 512;

}  // namespace

void Inbox::start(int socket) {
  ahead_.resize(kAheadBytes);
  socket_ = socket;
}

bool Inbox::read() {
  bool happened = false;
  while (socket_ >= 0 && !paused()) {
    // At most part of a frame is left over.
    std::memmove(ahead_.data(), ahead_.data() + begin_, end_ - begin_);
    end_ -= begin_;
    begin_ = 0;

    const std::size_t direct = place_ != nullptr ? missing_ : 0;
    const std::size_t ahead = direct > 0 ? kAheadOfPayload : ahead_.size() - end_;
    ssize_t result = 0;
    if (direct > 0) {
      std::array<iovec, 2> parts{
          {{place_ + arriving_->message.bytes - direct, direct}, {ahead_.data(), ahead}}};
      msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
      result = ::recvmsg(socket_, &message, 0);
    } else {
      result = ::recv(socket_, ahead_.data() + end_, ahead, 0);
    }
    if (result < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (result <= 0) {
      owner_.on_end(result < 0 ? errno : 0);
      return true;
    }

    happened = true;
    const auto got = static_cast<std::size_t>(result);
    const std::size_t placed = std::min(got, direct);
    if (placed > 0) count_payload(placed);
    end_ += got - placed;
    parse();
    if (got < direct + ahead) break;
  }
  return happened;
}

void Inbox::steer(std::byte* landing) {
  if (place_ != nullptr && (landing == nullptr || landing == place_)) return;
  const std::size_t bytes = arriving_->message.bytes;
  if (landing == nullptr) {
    arriving_->owned = buffers_.take(bytes);
    landing = arriving_->owned.get();
  } else if (place_ != nullptr) {
    std::memcpy(landing, place_, bytes - missing_);
    arriving_->owned.reset();
  }
  place_ = landing;
  consume_payload();
}

void Inbox::abandon() noexcept {
  arriving_ = nullptr;
  place_ = nullptr;
  consume_payload();
}

void Inbox::shut() noexcept {
  socket_ = -1;
  begin_ = end_ = missing_ = 0;
  abandon();
}

void Inbox::parse() {
  if (missing_ > 0) consume_payload();
  while (missing_ == 0 && end_ - begin_ >= sizeof(Frame)) {
    Frame frame;
    std::memcpy(&frame, ahead_.data() + begin_, sizeof frame);
    begin_ += sizeof frame;
    arriving_ = owner_.on_frame(frame);
    if (socket_ < 0) return;
    missing_ = frame.payload_bytes();
    if (arriving_ == nullptr) {
      consume_payload();
    } else if (missing_ <= end_ - begin_) {
      steer(nullptr);
    }
  }
}

// Places or drops as much of the present payload as the read-ahead holds.
void Inbox::consume_payload() {
  const std::size_t bytes = std::min(missing_, end_ - begin_);
  if (place_ != nullptr) {
    std::memcpy(place_ + arriving_->message.bytes - missing_, ahead_.data() + begin_, bytes);
  }
  begin_ += bytes;
  count_payload(bytes);
}

void Inbox::count_payload(std::size_t bytes) {
  missing_ -= bytes;
  if (missing_ > 0 || arriving_ == nullptr) return;
  arriving_->message.data = place_;
  arriving_ = nullptr;
  place_ = nullptr;
}

}  // namespace ringfold::detail::tcp
