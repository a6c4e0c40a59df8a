// Jobs whose ranks are spread over pretended hosts, which reach each other through loopback.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/api/checks.hpp"
#include "tests/support/tested_module.hpp"

namespace ringfold::test {

struct Layout {
  std::string name;
  Options options;
  // Null puts all ranks on one host.
  int (*host_of)(int rank) = nullptr;
};

// One host: staged shared memory, single-copy shared memory, and network_transport().
std::vector<Layout> one_host_layouts();
// Those, and hosts of two ranks each, of 1, 2, 3, ... ranks, and two that take ranks in turn.
std::vector<Layout> all_layouts();

// The test fails if a rank does.
void check_layout(int size, const Layout& layout, const std::function<void(Communicator&)>& body);
void check_contexts(int size, const Layout& layout, const std::function<void(Context&)>& body,
                    Ranks kind = kDefaultRanks);

// All that serve a collective, such as "all_reduce", and then "auto".
std::vector<std::string> algorithms_for(std::string_view collective);

}  // namespace ringfold::test
