#include "bench/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "failure.hpp"
#include "parse.hpp"

namespace ringfold::cli {
namespace {

constexpr std::uint64_t kDefaultMinBytes = 8;
constexpr std::uint64_t kDefaultMaxBytes = std::uint64_t{256} << 20;
constexpr std::uint64_t kMostSizes = 100'000;
constexpr int kLargestNumber = 1'000'000'000;

std::vector<Collective> collectives() {
  return {{"all_reduce", [](int ranks) { return 2.0 * (ranks - 1) / ranks; },
           [](Communicator& group, const Call& call) {
             return group.all_reduce(call.input, call.output, call.op, call.options);
           }}};
}

std::vector<std::uint64_t> parse_sizes(const Arguments& arguments) {
  const auto given_max = arguments.size("--maxbytes");
  const std::uint64_t min =
      arguments.size("--minbytes").value_or(std::min(kDefaultMinBytes, given_max.value_or(-1)));
  const std::uint64_t max = given_max.value_or(std::max(min, kDefaultMaxBytes));
  if (min > max) throw usage_error(fmt::format("--minbytes {} is above --maxbytes {}", min, max));
  const auto factor = arguments.integer("--stepfactor", 2, kLargestNumber);
  const auto step = arguments.size("--stepbytes");
  if (step == 0U) throw usage_error("--stepbytes must be at least 1");

  std::vector<std::uint64_t> sizes = {min};
  if (step && !factor) {
    if ((max - min) / *step >= kMostSizes) {
      throw usage_error(
          fmt::format("--stepbytes {} gives over {} sizes; raise it", *step, kMostSizes));
    }
    while (max - sizes.back() >= *step) sizes.push_back(sizes.back() + *step);
    return sizes;
  }
  if (min == 0 && max > 0) sizes.push_back(1);
  const std::uint64_t growth = factor.value_or(2);
  while (max > 0 && sizes.back() <= max / growth) sizes.push_back(sizes.back() * growth);
  return sizes;
}

// Every pair that fits; there must be one.
std::vector<Reduction> parse_reductions(const Arguments& arguments) {
  const auto types = parse_types("--datatype", arguments.text("--datatype").value_or("float"));
  const auto ops = parse_ops("--op", arguments.text("--op").value_or("sum"));
  std::vector<Reduction> reductions;
  for (const DataType type : types) {
    for (const Op op : ops) {
      if (supports(type, op)) reductions.push_back({type, op});
    }
  }
  if (!reductions.empty()) return reductions;
  std::vector<std::string> fitting;
  for (const Op op : kOps) {
    if (supports(types.front(), op)) fitting.emplace_back(to_string(op));
  }
  throw usage_error(fmt::format("--op {} does not fit {}, which takes: {}", to_string(ops.front()),
                                to_string(types.front()), join(fitting, ", ")));
}

std::vector<std::string> parse_algorithms(const Arguments& arguments) {
  if (const auto list = arguments.text("--algorithm")) return parse_list("--algorithm", *list);
  const char* setting = std::getenv("RINGFOLD_ALGORITHM");
  if (setting == nullptr || *setting == '\0') return {"auto"};
  return parse_list("RINGFOLD_ALGORITHM", setting);
}

void check_devices(const Arguments& arguments) {
  for (const char* flag : {"--ngpus", "--nthreads"}) {
    if (arguments.integer(flag, 1, kLargestNumber) > 1) {
      throw usage_error(
          fmt::format("{} must be 1, as each process is one rank; use --ranks for more", flag));
    }
  }
  const std::string devices[] = {"cpu", "cuda"};
  if (parse_choice("--device", arguments.text("--device").value_or("cpu"), devices) != 0) {
    throw usage_error("--device cuda: this build has no CUDA support; use --device cpu");
  }
}

}  // namespace

std::vector<std::string> collective_names() {
  std::vector<std::string> names;
  for (const Collective& collective : collectives()) names.push_back(collective.name);
  return names;
}

std::vector<Flag> sweep_flags() {
  return {
      {"-b,--minbytes", "SIZE", "First size, such as 4096, 25M or 1.5GiB [8]"},
      {"-e,--maxbytes", "SIZE", "Largest size [256M]"},
      {"-f,--stepfactor", "N", "Multiply the size by N at each step [2]"},
      {"-i,--stepbytes", "SIZE", "Without -f: add SIZE at each step instead"},
      {"-n,--iters", "N", "Timed calls for each size [about 25 ms of them]"},
      {"-w,--warmup_iters", "N", "Untimed calls before those [by size]"},
      {"-c,--check", "N", "Checked calls for each size; 0 for none [1]"},
      {"-d,--datatype", "LIST", "float, half, bfloat16, double, int8 ... uint64, or all [float]"},
      {"-o,--op", "LIST",
       "sum, prod, min, max, avg, and, or, xor, truncated_average, or all [sum]"},
      {"-r,--root", "RANK", "Root rank, or all; all_reduce has none"},
      {"-g,--ngpus", "1", "Devices in each process"},
      {"-t,--nthreads", "1", "Ranks in each process"},
      {"--algorithm", "LIST", "auto, or algorithms from 'ringfold info', side by side [auto]"},
      {"--device", "NAME", "Where the buffers are [cpu]"},
  };
}

Sweep parse_sweep(const Arguments& arguments) {
  check_devices(arguments);
  const std::size_t chosen =
      parse_choice("collective", arguments.operands.front(), collective_names());
  return {
      .collective = collectives()[chosen],
      .sizes = parse_sizes(arguments),
      .reductions = parse_reductions(arguments),
      .algorithms = parse_algorithms(arguments),
      .iterations = arguments.integer("--iters", 1, kLargestNumber),
      .warmups = arguments.integer("--warmup_iters", 0, kLargestNumber),
      .checks = arguments.integer("--check", 0, kLargestNumber).value_or(1),
  };
}

}  // namespace ringfold::cli
