// Links this rank to every other, by the best transport that each pair has.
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

struct TransportKind {
  std::string_view name;
  std::string_view summary;
  // It works within one host only, and lends its memory, where the others pump bytes through.
  bool mapped = false;
  std::unique_ptr<transport::Transport> (*make)(const transport::Setup&) = nullptr;
};

// Best first.
std::span<const TransportKind> transport_kinds();

// Null if there is none.
const TransportKind* transport_named(std::string_view name);

// It carries device calls only. Where it is forced, host calls choose their own transport.
inline constexpr std::string_view kDeviceTransport = "cuda_ipc";

// Such as "shm+tcp", or "none". Ends in a null character, and is never freed.
std::string_view joined_names(std::span<const std::string_view> names);

struct Member {
  // Equal for ranks of one host.
  int host = 0;
  std::string host_name;
  // Ranks for each processor on its machine; at least 1.
  double crowding = 1;
  // It reaches all other ranks of its host through mapped memory.
  bool mapped = false;
  // Null for this rank itself. These two differ from rank to rank; all that is above is agreed.
  transport::Link* link = nullptr;
  const TransportKind* kind = nullptr;
};

struct Mesh {
  int rank = 0;
  std::vector<Member> members;
  std::vector<std::unique_ptr<transport::Transport>> transports;

  // The names of the transports that link this rank to those, as joined_names() gives them.
  std::string_view transports_to(std::span<const int> ranks) const;

  // Brings Link::gone() up to date for a thread that does not sleep on the transports.
  void notice_departures() const;
};

// Collective. Succeeds on all ranks, or throws on all of them.
Mesh connect_mesh(Exchange& exchange, const Settings& settings);

}  // namespace ringfold::detail
