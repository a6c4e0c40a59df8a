#include "link.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace example {

class Link::End final : public rt::Channel {
 public:
  End(Link& link, rt::ChannelId id) : link_(link), id_(id), state_(link.channels_[id]) {}

  ~End() override {
    link_.post({id_, Frame::closed});
    state_.closed = true;
    state_.arrivals.clear();
    if (state_.peer_closed) link_.channels_.erase(id_);
  }

  bool writable(std::size_t) override { return state_.credit > 0; }

  std::byte* reserve(std::size_t bytes, const std::byte*) override {
    reserved_.resize(std::max<std::size_t>(bytes, 1));
    return reserved_.data();
  }

  void send(const rt::Envelope& envelope, const std::byte* data, std::size_t bytes, bool) override {
    --state_.credit;
    link_.post({id_, Frame::message, static_cast<std::uint32_t>(bytes), envelope}, data);
  }

  // What a Unix socket has accepted lies in the peer's queue already.
  bool flushed() override { return link_.unsent_.empty(); }

  const rt::Message* poll() override {
    return state_.arrivals.empty() ? nullptr : &state_.arrivals.front().message;
  }

  const std::byte* fetch(std::byte*) override { return state_.arrivals.front().message.data; }

  void release() override {
    state_.arrivals.pop_front();
    link_.post({id_, Frame::credit});
  }

  void cancel() noexcept override {}

 private:
  Link& link_;
  rt::ChannelId id_;
  State& state_;
  std::vector<std::byte> reserved_;
};

Link::Link(Descriptor socket, int epoll) : socket_(std::move(socket)), epoll_(epoll) {
  watch(EPOLL_CTL_ADD);
}

std::unique_ptr<rt::Channel> Link::open(rt::ChannelId id) {
  return std::make_unique<End>(*this, id);
}

void Link::pump() {
  if (!unsent_.empty()) write_some();
  while (read_some()) continue;
  watch(gone_ ? EPOLL_CTL_DEL : EPOLL_CTL_MOD);
}

void Link::post(const Frame& frame, const std::byte* payload) {
  if (gone_) return;
  const auto* header = reinterpret_cast<const std::byte*>(&frame);
  std::vector<std::byte>& bytes = unsent_.emplace_back(sizeof frame + frame.bytes);
  std::copy_n(payload, frame.bytes, std::copy_n(header, sizeof frame, bytes.begin()));
  if (unsent_.size() > 1) return;
  write_some();
  if (!unsent_.empty()) watch(EPOLL_CTL_MOD);
}

void Link::write_some() {
  while (!unsent_.empty()) {
    const std::vector<std::byte>& bytes = unsent_.front();
    const ssize_t count = ::send(socket_.get(), bytes.data() + written_, bytes.size() - written_,
                                 MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN) return;
    // Sending to a peer that is gone is no error, and what it sent before must still be read.
    written_ = count < 0 ? bytes.size() : written_ + count;
    if (written_ < bytes.size()) continue;
    unsent_.pop_front();
    written_ = 0;
  }
}

bool Link::read_some() {
  const bool in_header = read_ < sizeof frame_;
  std::byte* const to = in_header ? reinterpret_cast<std::byte*>(&frame_) + read_
                                  : payload_.data() + (read_ - sizeof frame_);
  const std::size_t wanted = sizeof frame_ + (in_header ? 0 : payload_.size()) - read_;
  const ssize_t count = recv(socket_.get(), to, wanted, MSG_DONTWAIT);
  if (count < 0 && errno == EAGAIN) return false;
  read_ += std::max<ssize_t>(count, 0);
  if (count <= 0 || (read_ == sizeof frame_ && frame_.bytes > rt::kMaxMessageBytes)) {
    gone_ = true;
    unsent_.clear();
    return false;
  }
  if (read_ == sizeof frame_) payload_.resize(frame_.bytes);
  if (read_ == sizeof frame_ + payload_.size()) take_frame();
  return true;
}

void Link::take_frame() {
  static constexpr std::byte kNothing{};
  read_ = 0;
  State& state = channels_[frame_.channel];
  if (frame_.kind == Frame::credit) {
    ++state.credit;
  } else if (frame_.kind == Frame::closed) {
    state.peer_closed = true;
    if (state.closed) channels_.erase(frame_.channel);
  } else if (!state.closed) {
    const std::byte* data = payload_.empty() ? &kNothing : payload_.data();
    state.arrivals.push_back({{frame_.envelope, frame_.bytes, data}, std::exchange(payload_, {})});
  }
}

void Link::watch(int operation) {
  epoll_event event{unsent_.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT, {this}};
  if (epoll_ctl(epoll_, operation, socket_.get(), &event) != 0) {
    throw std::system_error(errno, std::generic_category(), "epoll_ctl");
  }
}

}  // namespace example
