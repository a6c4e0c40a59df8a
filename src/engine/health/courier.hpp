#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ringfold/transport.hpp"

namespace ringfold::detail {

struct Mesh;

// Carries records between this rank and any other, beside the groups' channels, and keeps those
// that a peer has no room for yet. A message holds whole records, side by side.
class Courier {
 public:
  // Routine records that a busy peer never reads cannot hold up an urgent one.
  enum class Lane { urgent, routine };

  explicit Courier(const Mesh& mesh);

  // A peer that is gone gets nothing.
  void post(int peer, Lane lane, const std::string& record);

  // So much is queued for it that it should be spared what it can do without.
  bool overdue(int peer) const;

  // Sends what has been kept, as far as there is credit.
  void dispatch();

  // Also waits, at most so long, until it would arrive even if this process ended.
  void see_off(std::chrono::milliseconds patience);

  bool has_backlog();

  void collect(const std::function<void(int peer, std::string_view message)>& receive);

 private:
  struct Line {
    int peer = 0;
    Lane lane = Lane::urgent;
    std::unique_ptr<transport::Channel> channel;
    std::vector<std::string> unsent;
    bool unflushed = false;
    // It has been waited for in vain, and is not waited for again until it moves.
    bool clogged = false;
  };

  bool gone(const Line& line) const;
  void dispatch(Line& line) const;
  bool is_unflushed(Line& line) const;
  bool holds_up_parting(Line& line) const;

  const Mesh& mesh_;
  // By peer and lane.
  std::vector<Line> lines_;
};

}  // namespace ringfold::detail
