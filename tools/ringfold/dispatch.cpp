// The only file that includes CLI11, which is slow to compile.

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "command.hpp"
#include "failure.hpp"
#include "parse.hpp"
#include "ringfold/info.hpp"

namespace ringfold::cli {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kStatuses =
    "Exit status: 0 success, 1 failure, wrong results or a refused file, 2 bad usage.";

std::string version_line() { return fmt::format("ringfold {}", version()); }

std::string overview(std::span<const Command> commands) {
  std::string text =
      "Bandwidth-optimal collective communication\n"
      "Usage: ringfold COMMAND [OPTIONS]\n"
      "       ringfold COMMAND --help\n"
      "       ringfold --version\n\nCommands:\n";
  for (const Command& command : commands) {
    text += fmt::format("  {:<8}{}\n", command.name, command.summary);
  }
  text += "\nExamples:\n";
  for (const Command& command : commands) text += fmt::format("  {}\n", command.example);
  text += fmt::format("\n{}\n", kStatuses);
  for (const Command& command : commands) {
    if (!command.other_statuses.empty())
      text += fmt::format("  {:<8}{}\n", command.name, command.other_statuses);
  }
  return text;
}

void declare(CLI::App& app, const Command& command) {
  const Operand& operand = command.operand;
  std::string footer = fmt::format("Example:\n  {}\n\n{}", command.example, kStatuses);
  if (!command.other_statuses.empty()) footer += "\n" + command.other_statuses;
  if (operand.kind == Operand::Kind::word) {
    app.add_option(operand.name)->description(operand.help)->type_name("");
  } else if (operand.kind == Operand::Kind::program) {
    app.prefix_command();
    footer =
        fmt::format("After the options:\n  -- {}  {}\n\n", operand.name, operand.help) + footer;
  }
  app.footer(footer);
  app.set_version_flag("--version", version_line());
  for (const Flag& flag : command.flags) {
    CLI::Option* option = flag.value.empty() ? app.add_flag(flag.names)
                                             : app.add_option(flag.names)->type_name(flag.value);
    if (flag.value.starts_with('[')) option->expected(0, 1);
    option->description(flag.help)->take_last();
  }
}

// Returns nothing if the user asked for help or the version, which has then been printed.
std::optional<Arguments> parse(const Command& command, const Words& words) {
  CLI::App app(command.summary, "ringfold " + command.name);
  declare(app, command);
  const auto misuse = [&](std::string_view problem) {
    return usage_error(fmt::format("{}; see 'ringfold {} --help'", problem, command.name));
  };

  // A program's arguments must reach it untouched, so CLI11 sees nothing that follows "--".
  const bool takes_program = command.operand.kind == Operand::Kind::program;
  const auto end = takes_program ? std::find(words.begin(), words.end(), "--") : words.end();
  try {
    app.parse(Words(std::make_reverse_iterator(end), words.rend()));
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return std::nullopt;
  } catch (const CLI::CallForVersion&) {
    print(version_line() + "\n");
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw misuse(error.what());
  }

  Arguments arguments;
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() == 0) continue;
    if (option->get_positional()) {
      arguments.operands = option->results();
    } else {
      arguments.flags[option->get_name()] = option->results().back();
    }
  }
  if (const Words rest = app.remaining(); !rest.empty()) {
    if (rest.front().starts_with('-')) throw misuse("unknown option " + rest.front());
    arguments.operands.assign(end - std::ssize(rest), words.end());
  } else if (end != words.end()) {
    arguments.operands.assign(end + 1, words.end());
  }
  if (command.operand.kind != Operand::Kind::none && arguments.operands.empty()) {
    throw misuse(command.operand.name + " is missing");
  }
  return arguments;
}

}  // namespace

int dispatch(std::span<const Command> commands, const Words& words) {
  if (words.empty()) throw usage_error("name a command\n\n" + overview(commands));
  if (words.front() == "--help" || words.front() == "-h") {
    print(overview(commands));
    return 0;
  }
  if (words.front() == "--version") {
    print(version_line() + "\n");
    return 0;
  }
  Words names;
  for (const Command& command : commands) names.push_back(command.name);
  const Command& command = commands[parse_choice("command", words.front(), names)];
  const auto arguments = parse(command, Words(words.begin() + 1, words.end()));
  return arguments ? command.run(*arguments) : 0;
}

}  // namespace ringfold::cli
