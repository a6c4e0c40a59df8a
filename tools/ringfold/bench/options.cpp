#include "bench/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <numeric>

#include "failure.hpp"
#include "parse.hpp"
#include "ringfold/info.hpp"

namespace ringfold::cli {
namespace {

constexpr std::uint64_t kDefaultMinBytes = 8;
constexpr std::uint64_t kDefaultMaxBytes = std::uint64_t{256} << 20;
constexpr std::uint64_t kMostSizes = 100'000;
constexpr int kLargestNumber = 1'000'000'000;

Collective parse_collective(std::string_view text) {
  // As nccl-tests spells it.
  if (parse_list("collective", text) == std::vector<std::string>{"alltoall"}) text = "all_to_all";
  return collectives()[parse_choice("collective", text, collective_names())];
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
std::vector<Payload> parse_payloads(const Arguments& arguments, const Collective& collective) {
  const auto types = parse_types("--datatype", arguments.text("--datatype").value_or("float"));
  const auto ops = parse_ops("--op", arguments.text("--op").value_or("sum"));
  if (collective.flow == Flow::none) return {{DataType::uint8}};
  std::vector<Payload> payloads;
  for (const DataType type : types) {
    if (!collective.has(kReduces)) {
      payloads.push_back({type});
      continue;
    }
    for (const Op op : ops) {
      if (supports(type, op)) payloads.push_back({type, op});
    }
  }
  if (!payloads.empty()) return payloads;
  std::vector<std::string> fitting;
  for (const Op op : kOps) {
    if (supports(types.front(), op)) fitting.emplace_back(to_string(op));
  }
  throw usage_error(fmt::format("--op {} does not fit {}, which takes: {}", to_string(ops.front()),
                                to_string(types.front()), join(fitting, ", ")));
}

bool contains(const std::vector<std::string>& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::vector<std::string> algorithms_for(const Collective& collective) {
  std::string_view even_form = collective.name;
  if (collective.has(kUneven)) even_form = even_form.substr(0, even_form.rfind('_'));
  std::vector<std::string> names;
  for (const AlgorithmInfo& algorithm : info().algorithms) {
    if (contains(algorithm.collectives, even_form)) names.push_back(algorithm.name);
  }
  return names;
}

std::string letters_of(std::string_view name) {
  std::string letters;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

// Only a label: the library applies the setting, to the collectives that its algorithm has.
std::string name_of_default_algorithm(const Collective& collective) {
  if (const char* setting = std::getenv("RINGFOLD_ALGORITHM")) {
    for (const std::string& name : algorithms_for(collective)) {
      if (letters_of(name) == letters_of(setting)) return name;
    }
  }
  return "auto";
}

void parse_algorithms(const Arguments& arguments, Sweep& sweep) {
  const auto list = arguments.text("--algorithm");
  if (!list) {
    sweep.default_algorithm = name_of_default_algorithm(sweep.collective);
    return;
  }
  sweep.algorithms = parse_list("--algorithm", *list);
  if (!contains(sweep.algorithms, "all")) return;
  const bool with_auto = contains(sweep.algorithms, "auto");
  if (sweep.algorithms.size() > (with_auto ? 2 : 1)) {
    throw usage_error("--algorithm all goes alone, or with auto");
  }
  sweep.algorithms = algorithms_for(sweep.collective);
  if (with_auto || sweep.algorithms.empty()) sweep.algorithms.emplace_back("auto");
  sweep.skips_refused = true;
}

std::vector<std::optional<bool>> parse_modes(const Arguments& arguments) {
  if (arguments.has("--compare-reproducible")) return {false, true};
  if (arguments.has("--reproducible")) return {true};
  return {std::nullopt};
}

void parse_device(const Arguments& arguments, Sweep& sweep) {
  if (arguments.integer("--ngpus", 1, kLargestNumber) > 1) {
    throw usage_error("--ngpus must be 1, as each thread is one rank; use --ranks or -t for more");
  }
  const std::string devices[] = {"cpu", "cuda"};
  sweep.on_gpu = parse_choice("--device", arguments.text("--device").value_or("cpu"), devices) == 1;
  // As in nccl-tests, 0 replays mean no graph.
  if (const auto replays = arguments.integer("--cudagraph", 0, kLargestNumber); replays > 0)
    sweep.graph_replays = replays;
  sweep.nccl_file = arguments.text("--nccl");
  if (sweep.nccl_file == "") throw usage_error("--nccl needs a file, or off");
  if (sweep.on_gpu && sweep.from_allocator) {
    throw usage_error("--allocator gives host memory, so it cannot go with --device cuda");
  }
  if (!sweep.on_gpu && (sweep.graph_replays || sweep.nccl_file)) {
    throw usage_error(
        fmt::format("{} needs --device cuda", sweep.graph_replays ? "--cudagraph" : "--nccl"));
  }
}

}  // namespace

std::vector<std::string> collective_names() {
  std::vector<std::string> names;
  for (const Collective& collective : collectives()) names.emplace_back(collective.name);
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
      {"-d,--datatype", "LIST",
       "float, half, bfloat16, double, int8 ... uint64, bool, or all [float]"},
      {"-o,--op", "LIST",
       "sum, prod, min, max, avg, mulsum, and, or, xor, truncated_average, or all [sum]"},
      {"-r,--root", "RANK", "Root rank; all or -1 for each in turn [0]"},
      {"-g,--ngpus", "1", "GPUs for each thread"},
      {"--algorithm", "LIST", "auto, all, or names from 'ringfold info', side by side [auto]"},
      {"--reproducible", "", "Run in reproducible mode"},
      {"--compare-reproducible", "",
       "Run both modes side by side, and print the ratio of their times"},
      {"--allocator", "", "Take the buffers from the library's allocator"},
      {"--device", "NAME", "Where the buffers are: cpu or cuda [cpu]"},
      {"-G,--cudagraph", "N", "Capture the calls in a CUDA graph, and time N replays of it [0]"},
      {"--nccl", "FILE", "The NCCL to time beside ringfold, or off [NVIDIA's, if it is found]"},
  };
}

Sweep parse_sweep(const Arguments& arguments) {
  const Collective collective = parse_collective(arguments.operands.front());
  Sweep sweep{
      .collective = collective,
      .sizes = parse_sizes(arguments),
      .payloads = parse_payloads(arguments, collective),
      .modes = parse_modes(arguments),
      .from_allocator = arguments.has("--allocator"),
      .iterations = arguments.integer("--iters", 1, kLargestNumber),
      .warmups = arguments.integer("--warmup_iters", 0, kLargestNumber),
      .checks = arguments.integer("--check", 0, kLargestNumber).value_or(1),
  };
  if (collective.flow == Flow::none) sweep.sizes = {0};
  parse_device(arguments, sweep);
  parse_algorithms(arguments, sweep);
  return sweep;
}

std::vector<int> parse_roots(const Arguments& arguments, const Collective& collective, int ranks) {
  const std::string text = arguments.text("--root").value_or("0");
  std::vector<int> roots(ranks);
  std::iota(roots.begin(), roots.end(), 0);
  if (text != "all" && text != "-1") roots = {parse_integer("--root", text, 0, ranks - 1)};
  return collective.has_root() ? roots : std::vector{kNoRoot};
}

}  // namespace ringfold::cli
