// Channels over letters. Each letter is one frame, whose header names its channel, so that one MPI
// tag serves them all.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <vector>

#include "ringfold/transport.hpp"
#include "transports/mpi/post.hpp"

namespace ringfold::detail::mpi {

class Link final : public transport::Link {
 public:
  // The link lists itself in `with_closures` when it wants send_closures() to be called.
  Link(Post& post, int peer, std::vector<Link*>& with_closures)
      : post_(post), peer_(peer), with_closures_(with_closures) {}

  std::unique_ptr<transport::Channel> open(transport::ChannelId id) override;
  std::string_view gone() const override { return gone_; }

  void greet();
  // The peer's greeting has come, and ours has left.
  bool is_proved() const { return greeted_ && post_.has_left(peer_, greeting_); }

  // Takes in the peer's next frame.
  void accept(Buffer frame) noexcept;

  void send_closures();

 private:
  class End;
  struct Header;

  // What is known of a channel, from when either end first shows it until both have closed it.
  struct Line {
    std::list<Buffer> inbox;
    // Of the window: what was sent and not yet credited, and what was released and not yet told.
    std::uint32_t spent = 0;
    std::uint32_t owed = 0;
    bool closed_here = false;
    bool closed_there = false;
  };

  std::uint64_t send(const Header& header, Buffer frame);
  bool is_gone() const { return !gone_.empty(); }
  void file(Buffer frame);
  void close(transport::ChannelId id);
  void note_use();

  Post& post_;
  int peer_;
  std::vector<Link*>& with_closures_;
  std::map<transport::ChannelId, Line> lines_;
  // The peer hears of these only once the link is in use, lest MPI connect for nothing else.
  std::vector<transport::ChannelId> closures_;
  std::uint64_t greeting_ = 0;
  bool greeted_ = false;
  bool used_ = false;
  std::string_view gone_;
};

}  // namespace ringfold::detail::mpi
