#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "command.hpp"
#include "failure.hpp"
#include "launcher.hpp"

namespace ringfold::cli {
namespace {

// As in a shell.
constexpr int kExitNotExecutable = 126;
constexpr int kExitNotFound = 127;

[[noreturn]] void execute(std::vector<std::string> words) {
  const std::string problem = fmt::format("cannot run '{}'", words.front());
  std::vector<char*> argv(words.size() + 1, nullptr);
  for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  ::execvp(words.front().c_str(), argv.data());
  throw system_failure(problem, errno == ENOENT ? kExitNotFound : kExitNotExecutable);
}

int run(const Arguments& arguments) {
  const auto ranks = arguments.integer("--ranks", 1, kMaxLocalRanks);
  if (!ranks) throw usage_error("--ranks is missing; say how many ranks to start");
  LaunchOptions options{.ranks = *ranks, .bind = !arguments.has("--no-bind")};
  if (const auto grace = arguments.integer("--grace", 0, 86'400)) {
    options.grace = std::chrono::seconds(*grace);
  }
  options.min_ranks = arguments.integer("--min-ranks", 1, *ranks).value_or(0);
  if (const auto linger = arguments.integer("--linger", 1, INT_MAX)) {
    if (options.min_ranks == 0) throw usage_error("--linger needs --min-ranks");
    options.linger = std::chrono::seconds(*linger);
  }
  return launch(options, [&]() -> int { execute(arguments.operands); });
}

}  // namespace

Command run_command() {
  return {
      .name = "run",
      .summary = "Start a program as the ranks of one job on this host",
      .example = "ringfold run --ranks 4 -- ./train --epochs 3",
      .other_statuses =
          "A failed rank's own, or 128 + its signal; 126 not executable, 127 not found.",
      .operand = {Operand::Kind::program, "PROGRAM", "What each rank runs, and its arguments"},
      .flags = {{"-n,--ranks", "N", "How many ranks to start"},
                {"--min-ranks", "N", "Let the others go on after a failure, while N are left"},
                {"--linger", "SECONDS",
                 "Time left to the rest once --min-ranks have succeeded [600]"},
                {"--no-bind", "", "Do not bind ranks to cores"},
                {"--grace", "SECONDS", "Time between SIGTERM and SIGKILL when the job ends [3]"}},
      .run = run,
  };
}

}  // namespace ringfold::cli
