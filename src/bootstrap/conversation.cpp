#include "bootstrap/conversation.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/errors.hpp"

namespace ringfold::detail {
namespace {

constexpr std::size_t kLongestReply = 4096;

}  // namespace

void Conversation::say(std::string_view bytes) const {
  while (!bytes.empty()) {
    await(POLLOUT);
    bytes.remove_prefix(
        count_of(::send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL)));
  }
}

std::string Conversation::hear(std::size_t bytes) const {
  if (bytes > kLongestReply) fail(ErrorCode::mismatch, "{} gave too long a reply", partner_);
  std::string reply(bytes, '\0');
  for (std::size_t done = 0; done < bytes;) {
    await(POLLIN);
    done += count_of(::recv(socket_, reply.data() + done, bytes - done, MSG_DONTWAIT));
  }
  return reply;
}

std::string Conversation::hear_line() const {
  std::string line;
  for (std::string next; (next = hear(1)) != "\n"; line += next) {
    if (line.size() > kLongestReply) fail(ErrorCode::mismatch, "{} gave too long a line", partner_);
  }
  return line;
}

void Conversation::await(short event) const {
  for (pollfd watched{socket_, event, 0}; ::poll(&watched, 1, poll_timeout(deadline_)) <= 0;) {
    if (Clock::now() < deadline_) continue;
    fail(ErrorCode::timeout,
         "{} did not answer within the timeout; every process that it started must make a context",
         partner_);
  }
}

std::size_t Conversation::count_of(long result) const {
  if (result > 0) return static_cast<std::size_t>(result);
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  fail(ErrorCode::system, "the connection to {} has ended: {}", partner_,
       result == 0 ? "it was closed" : describe_errno(errno));
}

}  // namespace ringfold::detail
