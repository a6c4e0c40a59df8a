#include "engine/health/courier.hpp"

#include <algorithm>
#include <thread>

#include "base/clock.hpp"
#include "engine/mesh/group_id.hpp"
#include "engine/mesh/mesh.hpp"
#include "engine/mesh/port.hpp"

namespace ringfold::detail {
namespace {

// A single record may be longer.
constexpr std::size_t kBatchBytes = std::size_t{16} << 10;
constexpr std::size_t kOverdueRecords = 4096;

std::size_t index_of(int peer, Courier::Lane lane) {
  return 2 * static_cast<std::size_t>(peer) + static_cast<std::size_t>(lane);
}

}  // namespace

Courier::Courier(const Mesh& mesh) : mesh_(mesh), lines_(2 * mesh.members.size()) {
  for (int peer = 0; peer < std::ssize(mesh.members); ++peer) {
    transport::Link* const link = mesh.members[peer].link;
    if (link == nullptr) continue;
    for (const Lane lane : {Lane::urgent, Lane::routine}) {
      lines_[index_of(peer, lane)] = {peer, lane,
                                      link->open(channel_id(kHealthId, static_cast<int>(lane)))};
    }
  }
}

bool Courier::gone(const Line& line) const {
  return !line.channel || !mesh_.members[line.peer].link->gone().empty();
}

void Courier::post(int peer, Lane lane, const std::string& record) {
  Line& line = lines_[index_of(peer, lane)];
  line.unsent.push_back(record);
  dispatch(line);
}

bool Courier::overdue(int peer) const {
  return lines_[index_of(peer, Lane::routine)].unsent.size() >= kOverdueRecords;
}

void Courier::dispatch() {
  for (Line& line : lines_) dispatch(line);
}

void Courier::dispatch(Line& line) const {
  if (!line.unsent.empty() && gone(line)) line.unsent = {};
  while (!line.unsent.empty() && line.channel->writable(line.unsent.front().size())) {
    std::string batch = line.unsent.front();
    auto next = line.unsent.begin() + 1;
    for (; next != line.unsent.end(); ++next) {
      const std::size_t bytes = batch.size() + next->size();
      if (bytes > kBatchBytes || !line.channel->writable(bytes)) break;
      batch += *next;
    }
    // If this throws, as when a connection cannot be made, it must not do so at every look.
    line.unsent.erase(line.unsent.begin(), next);
    line.channel->send({}, reinterpret_cast<const std::byte*>(batch.data()), batch.size(), false);
    line.unflushed = true;
  }
}

bool Courier::is_unflushed(Line& line) const {
  if (line.unflushed) line.unflushed = !gone(line) && !line.channel->flushed();
  return line.unflushed;
}

bool Courier::has_backlog() {
  return std::ranges::any_of(
      lines_, [this](Line& line) { return is_unflushed(line) || !line.unsent.empty(); });
}

bool Courier::holds_up_parting(Line& line) const {
  const bool behind = is_unflushed(line) || (line.lane == Lane::urgent && !line.unsent.empty());
  line.clogged &= behind;
  return behind && !line.clogged;
}

void Courier::see_off(std::chrono::milliseconds patience) {
  const Deadline began = Clock::now();
  for (;;) {
    dispatch();
    const Clock::duration waited = Clock::now() - began;
    bool waits = false;
    for (Line& line : lines_) {
      if (!holds_up_parting(line)) continue;
      line.clogged = waited >= patience;
      waits |= !line.clogged;
    }
    if (!waits) return;
    if (!mesh_.pump()) std::this_thread::sleep_for(waited / 8);
  }
}

void Courier::collect(const std::function<void(int, std::string_view)>& receive) {
  for (const Line& line : lines_) {
    if (!line.channel) continue;
    while (const transport::Message* message = line.channel->poll()) {
      const std::byte* data = Port{line.channel.get()}.payload_of(*message, nullptr);
      if (data == nullptr) break;
      const std::string copy(reinterpret_cast<const char*>(data), message->bytes);
      line.channel->release();
      receive(line.peer, copy);
    }
  }
}

}  // namespace ringfold::detail
