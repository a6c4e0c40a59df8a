#include "engine/health.hpp"

#include <thread>

#include "base/clock.hpp"
#include "base/wire.hpp"
#include "engine/mesh.hpp"

namespace ringfold::detail {
namespace {

constexpr std::size_t kLongestText = 2048;
constexpr std::chrono::milliseconds kParting{200};

bool try_send(transport::Channel& channel, std::string_view record) {
  if (!channel.writable(record.size())) return false;
  channel.send({}, reinterpret_cast<const std::byte*>(record.data()), record.size(), false);
  return true;
}

template <typename Handle>
void drain(transport::Channel& channel, Handle handle) {
  while (const transport::Message* message = channel.poll()) {
    const std::byte* data = message->data != nullptr ? message->data : channel.fetch(nullptr);
    if (data == nullptr) return;
    const std::string record(reinterpret_cast<const char*>(data), message->bytes);
    channel.release();
    handle(WireReader(record));
  }
}

}  // namespace

Health::Health(const Mesh& mesh) : mesh_(mesh), lines_(mesh.members.size()) {
  for (std::size_t peer = 0; peer < lines_.size(); ++peer) {
    if (transport::Link* link = mesh.members[peer].link) {
      lines_[peer].failures = link->open(channel_id(0, 0));
      lines_[peer].stalls = link->open(channel_id(0, 1));
    }
  }
}

void Health::tell_failure(GroupId group, std::span<const int> members, const Failure& failure) {
  WireWriter record;
  record.value(group).value(failure.from_call).value(failure.error.code());
  record.value(failure.error.culprit());
  record.text(std::string_view(failure.error.what()).substr(0, kLongestText));
  for (const int peer : members) {
    if (peer != mesh_.rank) lines_[peer].unsent_failures.push_back(record.bytes());
  }
  // The caller may well exit next, and the others would then blame it for leaving.
  const Deadline deadline = deadline_after(kParting);
  while (!send_failures() && Clock::now() < deadline) {
    for (const auto& transport : mesh_.transports) transport->progress();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

bool Health::send_failures() {
  bool all_out = true;
  for (std::size_t peer = 0; peer < lines_.size(); ++peer) {
    Lines& lines = lines_[peer];
    if (!lines.failures || !mesh_.members[peer].link->gone().empty()) continue;
    auto& unsent = lines.unsent_failures;
    while (!unsent.empty() && try_send(*lines.failures, unsent.front()))
      unsent.erase(unsent.begin());
    all_out &= unsent.empty() && lines.failures->flushed();
  }
  return all_out;
}

bool Health::tell_stuck(GroupId group, int peer, const Signature& call) {
  return try_send(*lines_[peer].stalls, WireWriter().value(group).value(call.envelope()).bytes());
}

void Health::listen() {
  send_failures();
  for (std::size_t peer = 0; peer < lines_.size(); ++peer) {
    if (!lines_[peer].failures) continue;
    drain(*lines_[peer].failures, [&](WireReader record) {
      News& news = news_[record.value<GroupId>()];
      const auto from_call = record.value<std::uint64_t>();
      const auto code = record.value<ErrorCode>();
      const auto culprit = record.value<int>();
      news.failures.push_back({from_call, Error(code, std::string(record.text()), culprit)});
    });
    drain(*lines_[peer].stalls, [&](WireReader record) {
      News& news = news_[record.value<GroupId>()];
      news.stuck[static_cast<int>(peer)] = Signature(record.value<transport::Envelope>());
    });
  }
}

const Health::News* Health::news_of(GroupId group) const {
  const auto found = news_.find(group);
  return found != news_.end() ? &found->second : nullptr;
}

}  // namespace ringfold::detail
