// Times and checks one collective over a range of sizes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "bench/collectives.hpp"
#include "bench/rig.hpp"

namespace ringfold::cli {

inline constexpr int kNoRoot = -1;

struct Payload {
  DataType type = DataType::float32;
  // Nothing for a call that only copies.
  std::optional<Op> op;

  bool operator==(const Payload&) const = default;
};

struct Sweep {
  Collective collective;
  // Bytes in the larger buffer, ascending. Each is rounded down to whole elements for each share.
  std::vector<std::uint64_t> sizes;
  std::vector<Payload> payloads;
  std::vector<int> roots = {kNoRoot};
  // An empty name leaves the choice to the library, and its rows say `default_algorithm`.
  std::vector<std::string> algorithms = {""};
  std::string default_algorithm = "auto";
  // Whether to leave out an algorithm that a context refuses, rather than fail.
  bool skips_refused = false;
  // Whether each context is reproducible. Nothing leaves it to the environment.
  std::vector<std::optional<bool>> modes = {std::nullopt};
  bool from_allocator = false;
  bool on_gpu = false;
  // If given, calls are captured in a graph, and timed over this many replays of it.
  std::optional<int> graph_replays;
  // The library to compare with, or "off". Nothing takes NVIDIA's, if it can be found.
  std::optional<std::string> nccl_file;
  // Calls for each row and placement. Those not given are chosen for each size.
  std::optional<int> iterations;
  std::optional<int> warmups;
  int checks = 1;

  bool compares_modes() const { return modes.size() > 1; }
};

// The same call by NCCL.
struct NcclMeasurement {
  double time_us = 0;
  // ringfold's time over this one.
  double time_ratio = 0;
  std::optional<std::uint64_t> wrong;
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
  // Where modes are compared: the time in reproducible mode over that in the default one.
  std::optional<double> time_ratio;
  std::optional<NcclMeasurement> nccl;
};

struct Row {
  std::uint64_t bytes = 0;
  // Elements in one share, on average; or in the buffer, if it has no shares.
  std::size_t count = 0;
  Payload payload;
  int root = kNoRoot;
  std::string requested_algorithm;
  std::optional<bool> reproducible;
  Measurement out_of_place;
  std::optional<Measurement> in_place;

  // The one that stands for the row.
  const Measurement& headline() const { return in_place ? *in_place : out_of_place; }
};

struct SweepResult {
  std::string collective;
  int ranks = 1;
  bool from_allocator = false;
  std::optional<int> graph_replays;
  std::optional<GpuSetup> gpus;
  std::vector<Row> rows;

  // The rows of one size, one for each algorithm and mode, all hold the same calls by NCCL.
  bool is_first_of_size(const Row& row) const {
    return row.requested_algorithm == rows.front().requested_algorithm &&
           row.reproducible == rows.front().reproducible;
  }

  // These cover all rows and both placements.
  std::optional<std::uint64_t> wrong() const;
  std::optional<std::uint64_t> nccl_wrong() const;
  double average_busbw_gbs() const;
};

struct SweepObserver {
  // Called once every algorithm has been accepted.
  std::function<void(std::string_view transport)> on_start;
  // Sees each row as soon as it is measured.
  std::function<void(const Row&)> on_row;
};

// All ranks call it with the same sweep, a context for each of its modes, and a rig that is set up.
SweepResult run_sweep(std::span<const Context> contexts, const Rig& rig, const Sweep& sweep,
                      const SweepObserver& observer = {});

}  // namespace ringfold::cli
