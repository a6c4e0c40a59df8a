// A rank that joins its launcher's job and measures ringfold's all-reduce. See meter.hpp.

#include <fmt/core.h>

#include "ringfold/ringfold.hpp"
#include "tests/cluster/meter.hpp"

int main(int argc, char** argv) {
  try {
    ringfold::Communicator world = ringfold::Context::from_environment().world();
    ringfold::test::meter(
        {.rank = world.rank(),
         .ranks = world.size(),
         .barrier = [&] { world.barrier(); },
         .sum =
             [&](std::span<float> data) { return std::string(world.all_reduce(data).algorithm); },
         .maximum = [&](std::span<double> data) { world.all_reduce(data, ringfold::Op::max); }},
        {argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "metered_ringfold: {}\n", error.what());
    return 1;
  }
}
