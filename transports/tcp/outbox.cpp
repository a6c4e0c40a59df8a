#include "transports/tcp/outbox.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

namespace ringfold::detail::tcp {
namespace {

// Up to this size, joining a payload to its frame is cheaper than having the kernel gather them.
constexpr std::size_t kJoinBytes = 1024;

constexpr std::size_t kFramesPerWrite = 32;

// Describes what is left of a frame and its payload after `done` bytes. Returns the end.
iovec* gather(iovec* out, const Frame& frame, const std::byte* data, std::size_t done) {
  const auto add = [&](const void* start, std::size_t bytes) {
    const std::size_t skip = std::min(done, bytes);
    done -= skip;
    if (skip == bytes) return;
    *out++ = {static_cast<std::byte*>(const_cast<void*>(start)) + skip, bytes - skip};
  };
  add(&frame, sizeof frame);
  add(data, frame.payload_bytes());
  return out;
}

// A socket that cannot be asked has nothing left to wait for.
std::uint64_t bytes_in_kernel(int socket, unsigned long request) {
  int bytes = 0;
  return ::ioctl(socket, request, &bytes) == 0 ? static_cast<std::uint64_t>(bytes) : 0;
}

}  // namespace

void Outbox::post(const Frame& frame, Payload payload, Trail* trail) {
  if (is_shut()) return;
  Entry entry{frame, std::move(payload), trail};
  if (queue_.empty() && socket_ >= 0) advance(entry, write_alone(entry));
  if (entry.left() == 0 || is_shut()) return;

  const bool is_credit = frame.bytes == Frame::kCreditOnly;
  if (!entry.payload.lasts) keep_copy(entry);
  // The first entry may be half written.
  queue_.insert(is_credit && !queue_.empty() ? std::next(queue_.begin()) : queue_.end(),
                std::move(entry));
  if (is_credit) ++queued_credits_;
  if (trail != nullptr) ++trail->queued;
}

bool Outbox::write_queued() {
  const std::uint64_t before = written_;
  while (!queue_.empty() && socket_ >= 0) {
    std::array<iovec, 2 * kFramesPerWrite> parts;
    iovec* end = parts.data();
    std::size_t frames = 0;
    for (const Entry& entry : queue_) {
      end = gather(end, entry.frame, entry.payload.data, entry.done);
      if (++frames == kFramesPerWrite) break;
    }
    std::size_t taken = write({parts.data(), end});
    if (is_shut()) return true;
    for (; frames > 0; --frames) {
      Entry& entry = queue_.front();
      const std::size_t share = std::min(taken, entry.left());
      advance(entry, share);
      taken -= share;
      if (entry.left() > 0) return written_ != before;
      pop();
    }
  }
  return written_ != before;
}

void Outbox::recall(Trail& trail) {
  for (auto entry = queue_.begin(); trail.queued > 0; ++entry) {
    if (entry->trail != &trail) continue;
    if (!entry->payload.owned) keep_copy(*entry);
    entry->trail = nullptr;
    --trail.queued;
  }
}

void Outbox::shut() noexcept {
  socket_ = -1;
  shut_ = true;
  while (!queue_.empty()) pop();
}

bool Outbox::transmitted(std::uint64_t position) {
  if (position > known_transmitted_) {
    known_transmitted_ = written_ - std::min(written_, bytes_in_kernel(socket_, SIOCOUTQNSD));
  }
  return position <= known_transmitted_;
}

void Outbox::anticipate_flush() {
  if (is_shut() || anticipated_ == last_message_end_) return;
  anticipated_ = last_message_end_;
  transmitted(anticipated_);
}

bool Outbox::acknowledged() const {
  if (is_shut()) return true;
  if (!queue_.empty()) return false;
  return last_message_end_ == 0 ||
         bytes_in_kernel(socket_, SIOCOUTQ) <= written_ - last_message_end_;
}

std::size_t Outbox::write_alone(const Entry& entry) {
  const std::size_t bytes = entry.frame.payload_bytes();
  if (bytes > kJoinBytes) {
    std::array<iovec, 2> parts;
    return write({parts.data(), gather(parts.data(), entry.frame, entry.payload.data, 0)});
  }
  std::array<std::byte, sizeof(Frame) + kJoinBytes> joined;
  std::memcpy(joined.data(), &entry.frame, sizeof(Frame));
  std::copy_n(entry.payload.data, bytes, joined.data() + sizeof(Frame));
  iovec whole{joined.data(), sizeof(Frame) + bytes};
  return write({&whole, 1});
}

std::size_t Outbox::write(std::span<iovec> parts) {
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t taken = parts.size() == 1
                            ? ::send(socket_, parts[0].iov_base, parts[0].iov_len, MSG_NOSIGNAL)
                            : ::sendmsg(socket_, &message, MSG_NOSIGNAL);
  if (taken >= 0) return static_cast<std::size_t>(taken);
  if (errno != EAGAIN && errno != EINTR && errno != ENOBUFS && errno != ENOMEM) {
    error_ = errno;
    // Whatever the cause, both ends must come to see that the stream has ended.
    ::shutdown(socket_, SHUT_RDWR);
    shut();
  }
  return 0;
}

void Outbox::advance(Entry& entry, std::size_t bytes) {
  entry.done += bytes;
  written_ += bytes;
  if (entry.left() > 0 || !entry.frame.is_message()) return;
  last_message_end_ = written_;
  if (entry.trail != nullptr) entry.trail->end = written_;
}

void Outbox::keep_copy(Entry& entry) {
  const std::size_t bytes = entry.frame.payload_bytes();
  if (bytes == 0) return;
  const std::size_t skip = bytes - std::min(bytes, entry.left());
  Buffer copy = buffers_.take(bytes);
  std::memcpy(copy.get() + skip, entry.payload.data + skip, bytes - skip);
  entry.payload = {copy.get(), true, std::move(copy)};
}

void Outbox::pop() noexcept {
  const Entry& entry = queue_.front();
  if (entry.frame.bytes == Frame::kCreditOnly) --queued_credits_;
  if (entry.trail != nullptr) --entry.trail->queued;
  queue_.pop_front();
}

}  // namespace ringfold::detail::tcp
