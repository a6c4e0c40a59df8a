#include "bootstrap/connection.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "base/wire.hpp"

namespace ringfold::detail {
namespace {

constexpr std::size_t kHeaderBytes = sizeof(Message) + sizeof(std::uint64_t);

}  // namespace

Packet pack(Message kind, std::string_view body) {
  std::string bytes = WireWriter().value(kind).value(std::uint64_t{body.size()}).bytes();
  bytes.append(body);
  return std::make_shared<const std::string>(std::move(bytes));
}

pollfd Connection::interest() const {
  return {socket_.get(), static_cast<short>(flushed() ? POLLIN : POLLIN | POLLOUT), 0};
}

void Connection::send(Packet packet) {
  outbox_.push_back(std::move(packet));
  flush();
}

void Connection::flush() {
  while (!flushed()) {
    const std::string_view rest = std::string_view(*outbox_.front()).substr(sent_);
    const ssize_t count = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    cut_off_ |= count < 0 && PulseWatch::is_silence(errno);
    if (count >= 0 && static_cast<std::size_t>(count) < rest.size()) {
      sent_ += count;
    } else {
      outbox_.erase(outbox_.begin());
      sent_ = 0;
    }
  }
}

std::optional<Frame> Connection::receive(std::size_t limit) {
  for (;;) {
    if (auto frame = take_frame(limit)) return frame;
    std::array<char, 16384> chunk;
    const ssize_t count = recv(socket_.get(), chunk.data(), chunk.size(), 0);
    if (count <= 0) {
      ended_ |= count == 0 || (errno != EAGAIN && errno != EINTR);
      cut_off_ |= count < 0 && PulseWatch::is_silence(errno);
      return std::nullopt;
    }
    inbox_.append(chunk.data(), count);
  }
}

void Connection::check_pulse(const PulseWatch& watch) {
  if (!ended_ && watch.has_stopped(socket_, pulse_)) ended_ = cut_off_ = true;
}

std::optional<Frame> Connection::take_frame(std::size_t limit) {
  if (inbox_.empty()) return std::nullopt;
  WireReader header(inbox_);
  const auto kind = header.value<Message>();
  if (kind < Message::greeting || kind > Message::failure) {
    fail(ErrorCode::mismatch, "a start-up message is not one of ringfold's");
  }
  if (inbox_.size() < kHeaderBytes) return std::nullopt;
  const auto length = header.value<std::uint64_t>();
  if (length > limit)
    fail(ErrorCode::mismatch, "a start-up message of {} bytes is too long", length);
  if (inbox_.size() < kHeaderBytes + length) return std::nullopt;
  Frame frame{kind, inbox_.substr(kHeaderBytes, length)};
  inbox_.erase(0, kHeaderBytes + length);
  return frame;
}

}  // namespace ringfold::detail
