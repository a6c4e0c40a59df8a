#include "tests/collectives/layouts.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

int growing_host(int rank) {
  int host = 0;
  while (rank > host) rank -= ++host;
  return host;
}

}  // namespace

std::vector<Layout> one_host_layouts() {
  return {{"staged shm", {.transport = "shm", .single_copy = "off"}},
          {"single-copy shm", {.transport = "shm", .single_copy = "on"}},
          {network_transport(), {.transport = network_transport()}}};
}

std::vector<Layout> all_layouts() {
  std::vector<Layout> layouts = one_host_layouts();
  layouts.push_back({"hosts of 2", {}, [](int rank) { return rank / 2; }});
  layouts.push_back({"hosts of 1, 2, 3", {.single_copy = "on"}, growing_host});
  layouts.push_back({"hosts in turn", {.single_copy = "off"}, [](int rank) { return rank % 2; }});
  return layouts;
}

void check_contexts(int size, const Layout& layout, const std::function<void(Context&)>& body,
                    Ranks kind) {
  INFO(fmt::format("{} ranks, {}, seed {}", size, layout.name, seed()));
  Options shared = on_loopback(layout.options);
  if (tested_module() != nullptr) {
    // The module has no part in such a job.
    if (shared.transport == "shm") return;
    if (shared.transport.empty()) shared.transport = fmt::format("shm,{}", tested_module());
  }
  MemoryStore store;
  check_ranks(size, kind, [&](int rank) {
    Options options = shared;
    if (layout.host_of != nullptr) options.host_id = std::to_string(layout.host_of(rank));
    Context context = start_context(store, rank, size, options);
    body(context);
  });
}

void check_layout(int size, const Layout& layout, const std::function<void(Communicator&)>& body) {
  check_contexts(size, layout, [&](Context& context) {
    Communicator world = context.world();
    body(world);
  });
}

std::vector<std::string> algorithms_for(std::string_view collective) {
  static const std::vector<AlgorithmInfo> kAll = info().algorithms;
  std::vector<std::string> names;
  for (const AlgorithmInfo& algorithm : kAll) {
    if (std::ranges::count(algorithm.collectives, collective) != 0) names.push_back(algorithm.name);
  }
  names.emplace_back("auto");
  return names;
}

}  // namespace ringfold::test
