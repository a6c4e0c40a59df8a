// Times and checks one collective over a range of sizes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ringfold/communicator.hpp"

namespace ringfold::cli {

struct Call {
  ConstBuffer input;
  Buffer output;
  Op op = Op::sum;
  CallOptions options;
};

struct Collective {
  std::string name;
  // Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
  double (*bus_factor)(int ranks) = nullptr;
  CallReport (*call)(Communicator&, const Call&) = nullptr;
};

struct Reduction {
  DataType type;
  Op op;
};

struct Sweep {
  Collective collective;
  // Bytes, ascending. Each is rounded down to whole elements.
  std::vector<std::uint64_t> sizes;
  std::vector<Reduction> reductions;
  std::vector<std::string> algorithms = {"auto"};
  // Calls for each row and placement. Those not given are chosen for each size.
  std::optional<int> iterations;
  std::optional<int> warmups;
  int checks = 1;
};

// The same on all ranks.
struct Measurement {
  double time_us = 0;
  double algbw_gbs = 0;
  double busbw_gbs = 0;
  // Elements, over all ranks and checks; nothing if there was no check.
  std::optional<std::uint64_t> wrong;
  std::string algorithm;
  std::string transport;
  // By the rank that sent most.
  std::uint64_t sent_bytes = 0;
  std::uint64_t bound_bytes = 0;
  int iterations = 0;
};

struct Row {
  std::size_t count = 0;
  DataType type = DataType::float32;
  Op op = Op::sum;
  std::string requested_algorithm;
  Measurement out_of_place;
  Measurement in_place;

  std::uint64_t bytes() const { return count * size_of(type); }
};

struct SweepResult {
  std::string collective;
  int ranks = 1;
  std::vector<Row> rows;

  // Both cover all rows and both placements.
  std::optional<std::uint64_t> wrong() const;
  double average_busbw_gbs() const;
};

// All ranks call it with the same sweep. `on_row` sees each row as soon as it is measured.
SweepResult run_sweep(const Communicator& world, const Sweep& sweep,
                      const std::function<void(const Row&)>& on_row);

}  // namespace ringfold::cli
