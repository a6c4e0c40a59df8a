// Latency and bandwidth of one channel of each transport, between two spinning threads.
#include <benchmark/benchmark.h>

#include <array>
#include <chrono>
#include <cstring>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "base/system.hpp"
#include "ringfold/transport.hpp"
#include "transports/shm/shm.hpp"
#include "transports/tcp/tcp.hpp"

namespace ringfold {
namespace {

using Factory = std::function<std::unique_ptr<transport::Transport>(const transport::Setup&)>;

// One rank, which uses its channel as the engine does for a plain send or receive.
class Side {
 public:
  Side(const Factory& make, const transport::Setup& setup, std::size_t bytes)
      : transport_(make(setup)), peer_(1 - setup.rank), source_(bytes), landing_(bytes) {}

  std::string address() const { return transport_->address(); }

  void connect(const std::string& address) {
    const transport::Peer peer{peer_, address};
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    const transport::Connection outcome = transport_->connect({&peer, 1}, deadline).front();
    if (outcome.link == nullptr) throw std::runtime_error("the peer " + outcome.failure);
    channel_ = outcome.link->open(1);
  }

  void send(bool last) {
    const std::size_t bytes = source_.size();
    while (!channel_->writable(bytes)) transport_->progress();
    std::byte* const slot = channel_->reserve(bytes, source_.data());
    if (slot != nullptr) std::memcpy(slot, source_.data(), bytes);
    channel_->send({last}, slot != nullptr ? slot : source_.data(), bytes, slot == nullptr);
  }

  // Returns whether the message was the last.
  bool receive() {
    const transport::Message* message = nullptr;
    while ((message = channel_->poll()) == nullptr) transport_->progress();
    const std::byte* payload = message->data;
    while (payload == nullptr && (payload = channel_->fetch(landing_.data())) == nullptr) {
      transport_->progress();
    }
    if (payload != landing_.data()) std::memcpy(landing_.data(), payload, landing_.size());
    const bool last = message->envelope[0] != 0;
    channel_->release();
    return last;
  }

  void flush() {
    while (!channel_->flushed()) transport_->progress();
  }

 private:
  std::unique_ptr<transport::Transport> transport_;
  std::unique_ptr<transport::Channel> channel_;
  int peer_;
  std::vector<std::byte> source_;
  std::vector<std::byte> landing_;
};

// What each rank does in one iteration. The follower returns whether it was the last.
struct Pattern {
  const char* name;
  void (*lead)(Side&, bool last);
  bool (*follow)(Side&);
};

constexpr std::array<Pattern, 3> kPatterns{{
    // An iteration is a round trip.
    {"ping_pong",
     [](Side& side, bool last) {
       side.send(last);
       side.receive();
       side.flush();
     },
     [](Side& side) {
       const bool last = side.receive();
       side.send(false);
       side.flush();
       return last;
     }},
    // Both send, receive and flush, as in an all-reduce of two ranks.
    {"exchange",
     [](Side& side, bool last) {
       side.send(last);
       side.receive();
       side.flush();
     },
     [](Side& side) {
       side.send(false);
       const bool last = side.receive();
       side.flush();
       return last;
     }},
    {"stream", [](Side& side, bool last) { side.send(last); },
     [](Side& side) { return side.receive(); }},
}};

void measure(benchmark::State& state, const Factory& make, const Pattern& pattern) {
  const auto bytes = static_cast<std::size_t>(state.range(0));
  transport::Setup setup{.size = 2, .host_address = "127.0.0.1"};
  detail::fill_random(setup.job_id);
  Side leader(make, setup, bytes);
  setup.rank = 1;
  Side follower(make, setup, bytes);

  const std::string follower_address = follower.address();
  std::thread thread([&, leader_address = leader.address()] {
    follower.connect(leader_address);
    while (!pattern.follow(follower)) continue;
    follower.flush();
  });
  leader.connect(follower_address);
  for ([[maybe_unused]] const auto iteration : state) pattern.lead(leader, false);
  pattern.lead(leader, true);
  leader.flush();
  thread.join();
  state.SetBytesProcessed(state.iterations() * state.range(0));
}

void add(const std::string& transport, const Factory& make) {
  for (const Pattern& pattern : kPatterns) {
    benchmark::RegisterBenchmark((transport + "/" + pattern.name).c_str(), measure, make, pattern)
        ->Arg(8)
        ->RangeMultiplier(4)
        ->Range(1 << 10, transport::kMaxMessageBytes)
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond);
  }
}

}  // namespace
}  // namespace ringfold

int main(int argc, char** argv) {
  using namespace ringfold;
  add("shm", detail::make_shm_transport);
  add("tcp", detail::make_tcp_transport);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
