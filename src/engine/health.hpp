#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/signature.hpp"
#include "ringfold/error.hpp"
#include "ringfold/transport.hpp"

namespace ringfold::detail {

struct Mesh;

using GroupId = std::uint64_t;
inline constexpr GroupId kWorldId = 1;

// Group 0 is not a group: its channels are Health's.
constexpr transport::ChannelId channel_id(GroupId group, int channel) {
  return group << 8 | static_cast<transport::ChannelId>(channel);
}

// What ranks tell each other beside their calls. It costs nothing while calls run smoothly: a rank
// listens only when it has been kept waiting. All ranks here are world ranks.
class Health {
 public:
  struct Failure {
    // Calls before this one are unharmed.
    std::uint64_t from_call = 0;
    Error error;
  };

  struct News {
    std::vector<Failure> failures;
    // The call that each rank said it was stuck in. Ranks that disagree about a call may have
    // chosen algorithms whose messages never meet; this is how they find out.
    std::map<int, Signature> stuck;
  };

  explicit Health(const Mesh& mesh);

  // Waits a moment, at most, for the message to leave.
  void tell_failure(GroupId group, std::span<const int> members, const Failure& failure);

  // Returns false if the peer has no room for it now.
  bool tell_stuck(GroupId group, int peer, const Signature& call);

  void listen();

  // Null if there is none.
  const News* news_of(GroupId group) const;
  void forget(GroupId group) { news_.erase(group); }

 private:
  // Two channels, so that news of stalls that a busy peer never reads cannot hold up a failure.
  struct Lines {
    std::unique_ptr<transport::Channel> failures;
    std::unique_ptr<transport::Channel> stalls;
    std::vector<std::string> unsent_failures;
  };

  bool send_failures();

  const Mesh& mesh_;
  std::vector<Lines> lines_;
  std::map<GroupId, News> news_;
};

}  // namespace ringfold::detail
