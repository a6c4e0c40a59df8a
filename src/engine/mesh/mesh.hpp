// This rank's links to every other, by the best transport that each pair has.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ringfold/transport.hpp"

namespace ringfold::detail {

class Exchange;
struct Settings;

struct MeshMember {
  // Equal for ranks of one host.
  int host = 0;
  std::string host_name;
  // Ranks for each processor on its machine; at least 1.
  double crowding = 1;
  // It reaches all other ranks of its host through mapped memory.
  bool mapped = false;
  // Null and empty for this rank itself. These differ from rank to rank; all above is agreed.
  transport::Link* link = nullptr;
  std::string_view transport;
};

struct Mesh {
  int rank = 0;
  std::vector<MeshMember> members;
  std::vector<std::unique_ptr<transport::Transport>> transports;

  // The names of the transports that link this rank to those, as joined_names() gives them.
  std::string_view transports_to(std::span<const int> ranks) const;

  // Whether a thread of the library's own may use every transport.
  bool works_in_background() const;

  bool is_gone(int peer) const { return peer != rank && !members[peer].link->gone().empty(); }

  // Advances the transports, and returns whether anything moved.
  bool pump() const {
    bool moved = false;
    for (const auto& transport : transports) moved |= transport->progress();
    return moved;
  }

  // Brings Link::gone() up to date for a thread that does not sleep on the transports.
  void notice_departures() const;
};

// Collective. Succeeds on all ranks, or throws on all of them.
Mesh connect_mesh(Exchange& exchange, const Settings& settings);

}  // namespace ringfold::detail
