// What the library's cost model says of a cluster that the user describes.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "plan/collective.hpp"
#include "plan/cost.hpp"
#include "ringfold/types.hpp"

namespace ringfold::cli {

struct Scenario {
  detail::Placement placement;
  detail::Machine machine;
  detail::Collective collective = detail::Collective::all_reduce;
  DataType type = DataType::float16;
  // Of all blocks together.
  std::uint64_t bytes = 0;
  // A step of training computes for this long, and makes the call once.
  std::optional<double> compute_seconds;
  // Weights and gradients both have `type`.
  std::optional<std::uint64_t> parameters;
  int optimizer_bytes_each = 0;
};

struct Prediction {
  // The share of a step spent computing, if the call follows the computation or runs beside it.
  struct Efficiency {
    double serial = 0;
    double overlapped = 0;
  };

  struct Row {
    std::string_view algorithm;
    // By `auto`.
    bool chosen = false;
    double seconds = 0;
    // Of the busiest rank, and of the busiest host's link.
    double sent_bytes = 0;
    double host_bytes = 0;
    std::optional<Efficiency> efficiency;
  };

  Scenario scenario;
  // The least that any algorithm can do with.
  double bound_bytes = 0;
  double host_bound_bytes = 0;
  std::vector<Row> rows;
  // A rank's model state by ZeRO stage, of which 0 is plain data parallelism. Empty unless the
  // parameters are known.
  std::vector<double> memory_bytes;
};

Prediction predict(const Scenario& scenario);

}  // namespace ringfold::cli
