#include <fmt/core.h>

#include <algorithm>

#include "command.hpp"
#include "failure.hpp"
#include "json.hpp"
#include "output_file.hpp"
#include "parse.hpp"
#include "verify/survey.hpp"
#include "verify_result.hpp"

namespace ringfold::cli {
namespace {

constexpr int kMostRanks = 1024;
constexpr std::uint64_t kItemBytes = 4;
constexpr std::uint64_t kDefaultItems = (std::uint64_t{25} << 20) / kItemBytes;
constexpr std::uint64_t kMostItems = std::uint64_t{1} << 48;
constexpr char kLine[] = "{:<15} {:<19} {:>9} {:>6} {:>6} {:>14} {:>14} {:>7}\n";

struct Subject {
  const detail::Algorithm* algorithm;
  const detail::Method* method;
};

// Which of `names` the flag's list asks for; all without the flag.
std::vector<bool> chosen(const Arguments& arguments, const std::string& flag,
                         const std::vector<std::string>& names) {
  std::vector<bool> wanted(names.size(), !arguments.has(flag));
  if (const auto text = arguments.text(flag)) {
    for (const std::string& name : parse_list(flag, *text)) {
      wanted[parse_choice(flag, name, names)] = true;
    }
  }
  return wanted;
}

std::vector<Subject> parse_subjects(const Arguments& arguments) {
  const auto algorithms = detail::algorithms();
  std::vector<std::string> names;
  for (const auto collective : detail::kCollectives) names.emplace_back(to_string(collective));
  const std::vector<bool> wants_collective = chosen(arguments, "--collective", names);
  names.clear();
  for (const detail::Algorithm* algorithm : algorithms) names.emplace_back(algorithm->name);
  const std::vector<bool> wants_algorithm = chosen(arguments, "--algorithm", names);

  std::vector<Subject> subjects;
  for (std::size_t c = 0; c < wants_collective.size(); ++c) {
    for (std::size_t a = 0; a < algorithms.size(); ++a) {
      const detail::Method* method = algorithms[a]->method_for(detail::kCollectives[c]);
      if (method != nullptr && wants_collective[c] && wants_algorithm[a]) {
        subjects.push_back({algorithms[a], method});
      }
    }
  }
  if (!subjects.empty()) return subjects;
  throw usage_error(fmt::format("--algorithm {} does not do --collective {}; leave one of them out",
                                *arguments.text("--algorithm"), *arguments.text("--collective")));
}

std::vector<int> parse_group_sizes(const Arguments& arguments) {
  const auto only = arguments.integer("--ranks", 1, kMostRanks);
  const auto most = arguments.integer("--max-ranks", 1, kMostRanks);
  if (only && most) throw usage_error("give --ranks or --max-ranks, not both");
  if (only) return {*only};
  return detail::group_sizes(most.value_or(detail::kExhaustiveRanks));
}

std::string header(const std::vector<int>& sizes, std::uint64_t items) {
  std::vector<std::string> parts;
  const int exhaustive = std::min(sizes.back(), detail::kExhaustiveRanks);
  const bool has_range = sizes.size() > 1;
  if (has_range) parts.push_back(fmt::format("1 to {}", exhaustive));
  for (const int size : sizes) {
    if (!has_range || size > exhaustive) parts.push_back(std::to_string(size));
  }
  std::string text = fmt::format("Proving plans for N = {}.\n", join(parts, ", "));
  if (sizes.back() > exhaustive) {
    text += fmt::format("Above {} ranks, {} a sample.\n", exhaustive,
                        has_range ? "the sizes and the roots are" : "the roots are");
  }
  text += fmt::format(
      "Counts are the largest of any rank, root and host layout, at N = {} and for\n"
      "X = {} items of {} bytes. Depth is the longest chain of messages.\n\n",
      sizes.back(), items, kItemBytes);
  return text + fmt::format(kLine, "collective", "algorithm", "proved", "depth", "steps",
                            "sent bytes", "bound bytes", "ratio");
}

VerifyRow prove(const Subject& subject, int ranks, std::uint64_t items) {
  const auto collective = subject.method->collective;
  const auto [proof, cases] = survey(*subject.algorithm, *subject.method, ranks, items);
  return {.collective = to_string(collective),
          .algorithm = subject.algorithm->name,
          .ranks = ranks,
          .cases = cases,
          .depth = proof.depth,
          .steps = proof.steps,
          .sent_bytes = proof.sent_items * kItemBytes,
          .bound_bytes = lower_bound(collective, items, ranks) * kItemBytes,
          .fault = proof.fault};
}

bool failed(const VerifyRow& row) { return !row.fault.empty(); }

// One line for all sizes of one subject, and one more for its first fault.
std::string summary(std::span<const VerifyRow> rows) {
  const VerifyRow& last = rows.back();
  const auto proved = std::ssize(rows) - std::count_if(rows.begin(), rows.end(), failed);
  const double ratio = static_cast<double>(last.sent_bytes) / static_cast<double>(last.bound_bytes);
  std::string text =
      fmt::format(kLine, last.collective, last.algorithm, fmt::format("{}/{}", proved, rows.size()),
                  last.depth, last.steps, last.sent_bytes, last.bound_bytes,
                  last.bound_bytes == 0 ? "-" : fmt::format("{:.3f}", ratio));
  const auto first = std::find_if(rows.begin(), rows.end(), failed);
  if (first != rows.end())
    text += fmt::format("  NOT PROVED at N = {}: {}\n", first->ranks, first->fault);
  return text;
}

int run(const Arguments& arguments) {
  const std::vector<Subject> subjects = parse_subjects(arguments);
  const std::vector<int> sizes = parse_group_sizes(arguments);
  VerifyResult result{.items = arguments.size("--count").value_or(kDefaultItems)};
  if (result.items > kMostItems) {
    throw usage_error(fmt::format("--count must be at most {}", kMostItems));
  }
  std::optional<OutputFile> json;
  if (const auto path = arguments.text("--json")) json.emplace("--json", *path);

  print(header(sizes, result.items));
  std::vector<VerifyRow>& rows = result.rows;
  int cases = 0;
  for (const Subject& subject : subjects) {
    for (const int ranks : sizes)
      cases += rows.emplace_back(prove(subject, ranks, result.items)).cases;
    print(summary(std::span(rows).last(sizes.size())));
  }
  if (json) json->write(to_json(result));
  if (const auto failures = std::count_if(rows.begin(), rows.end(), failed); failures > 0) {
    throw Failure(fmt::format("not proved: {} of {}", failures, rows.size()));
  }
  print(fmt::format("\nAll proved, in place and out of place. Cases: {}.\n", cases));
  return 0;
}

}  // namespace

Command verify_command() {
  return {
      .name = "verify",
      .summary = "Prove the algorithms' plans right, and count their steps and bytes",
      .example = "ringfold verify --collective all_reduce --ranks 12",
      .flags = {{"--max-ranks", "N", "Prove groups of 1 to N ranks, at most 1024 [64]"},
                {"--ranks", "N", "Prove only groups of N ranks"},
                {"--collective", "NAMES", "Only these collectives, as a comma list"},
                {"--algorithm", "NAMES", "Only these algorithms, as a comma list"},
                {"--count", "X", "Count what is sent for X items of 4 bytes [6553600]"},
                {"--json", "FILE", "Write a row for each collective, algorithm and N as JSON"}},
      .run = run,
  };
}

}  // namespace ringfold::cli
