#include "tests/cluster/meter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <vector>

namespace ringfold::test {
namespace {

std::size_t positive(const char* text) {
  char* end = nullptr;
  const long long number = std::strtoll(text, &end, 10);
  if (*end != 0 || number <= 0) {
    throw std::invalid_argument(fmt::format("\"{}\" is not a positive number", text));
  }
  return static_cast<std::size_t>(number);
}

double counter(const std::string& name) {
  double bytes = 0;
  if (!(std::ifstream("/sys/class/net/eth0/statistics/" + name) >> bytes)) {
    throw std::runtime_error("there is no eth0 to count on: run this in tests/cluster/cluster");
  }
  return bytes;
}

// All hosts of the cluster share this clock.
double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// The period is a prime, so a block in the wrong place shows.
int pattern(std::size_t index, std::size_t call) { return static_cast<int>((index + call) % 4093); }

void fill(std::span<float> data, std::size_t call, int rank) {
  for (std::size_t i = 0; i < data.size(); ++i) {
    data[i] = static_cast<float>(pattern(i, call) + rank);
  }
}

void check(std::span<const float> data, std::size_t call, int ranks) {
  const int sum_of_ranks = ranks * (ranks - 1) / 2;
  for (std::size_t i = 0; i < data.size(); ++i) {
    if (data[i] != static_cast<float>(ranks * pattern(i, call) + sum_of_ranks)) {
      throw std::runtime_error(fmt::format("element {} of call {} is wrong", i, call));
    }
  }
}

}  // namespace

void meter(const Metered& library, std::span<char*> arguments) {
  if (arguments.size() != 2) throw std::invalid_argument("the arguments are BYTES and CALLS");
  std::vector<float> data(positive(arguments[0]) / sizeof(float));
  const std::size_t calls = positive(arguments[1]);

  std::string algorithm;
  double sent = 0;
  double received = 0;
  std::vector<double> times;
  for (std::size_t call = 0; call <= calls; ++call) {
    fill(data, call, library.rank);
    // Before the barrier, since another rank may leave that, and send, ahead of this one.
    const double sent_before = counter("tx_bytes");
    const double received_before = counter("rx_bytes");
    library.barrier();
    const double start = now();
    algorithm = library.sum(data);
    std::array<double, 2> span{-start, now()};
    library.barrier();
    if (call > 0) {
      sent += (counter("tx_bytes") - sent_before) / static_cast<double>(calls);
      received += (counter("rx_bytes") - received_before) / static_cast<double>(calls);
    }
    check(data, call, library.ranks);
    library.maximum(span);
    if (call > 0) times.push_back(span[0] + span[1]);
  }

  std::array<double, 2> bytes{std::max(sent, received), -std::min(sent, received)};
  library.maximum(bytes);
  std::sort(times.begin(), times.end());
  if (library.rank != 0) return;
  fmt::print(R"({{"ranks":{},"algorithm":"{}","seconds":{:.6f},"most":{:.0f},"least":{:.0f}}})"
             "\n",
             library.ranks, algorithm, times[calls / 2], bytes[0], -bytes[1]);
}

}  // namespace ringfold::test
