#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "device/mailbox.hpp"
#include "ringfold/transport.hpp"

namespace ringfold::detail::device {

// Stands at the far end of the wires that no device can reach, and carries each of their mailboxes
// over a channel of the host's transport. It knows messages and credit, and nothing of plans.
class Proxy {
 public:
  struct Route {
    transport::Channel* channel = nullptr;
    // The channel may send from the mailbox itself. A mapped one would have its peer read it there.
    bool lends = false;
  };

  // The channels stay open for as long as it is pumped.
  Proxy(std::span<const Wire> wires, const Geometry& geometry,
        const std::function<Route(const Wire& wire, std::uint32_t block)>& open);

  // Does what can be done without waiting, and returns whether that was anything.
  bool pump();

 private:
  // All counts wrap.
  struct Line {
    Route route;
    std::byte* inbox = nullptr;
    std::byte* outbox = nullptr;
    std::uint32_t forwarded = kFirstCount;
    std::uint32_t released = kFirstCount;
    std::uint32_t delivered = kFirstCount;
  };

  bool forward(Line& line) const;
  static bool release(Line& line);
  bool deliver(Line& line) const;

  Geometry geometry_;
  std::vector<Line> lines_;
};

}  // namespace ringfold::detail::device
