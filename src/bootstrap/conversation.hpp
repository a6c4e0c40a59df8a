#pragma once

#include <string>
#include <string_view>

#include "base/clock.hpp"

namespace ringfold::detail {

// Requests and replies on a launcher's socket, which it does not own. Throws, naming the partner,
// if the deadline passes or the stream ends.
class Conversation {
 public:
  Conversation(int socket, std::string partner, Deadline deadline)
      : socket_(socket), partner_(std::move(partner)), deadline_(deadline) {}

  void say(std::string_view bytes) const;
  std::string hear(std::size_t bytes) const;
  // Without its end. Reads no further, since others may use the socket next.
  std::string hear_line() const;

  const std::string& partner() const { return partner_; }

 private:
  void await(short event) const;
  std::size_t count_of(long result) const;

  int socket_;
  std::string partner_;
  Deadline deadline_;
};

}  // namespace ringfold::detail
