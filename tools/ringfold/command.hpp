// A subcommand is data: its flags, its help and one function. To add one, write a file that
// returns a Command and list it in main.cpp.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ringfold::cli {

// What the user typed. Flags are asked for by long name, such as "--ranks". The typed accessors
// return nothing for a flag that was not given, and throw a usage error that names a bad one.
struct Arguments {
  std::map<std::string, std::string> flags;
  std::vector<std::string> operands;

  bool has(const std::string& flag) const { return flags.contains(flag); }
  std::optional<std::string> text(const std::string& flag) const;
  std::optional<int> integer(const std::string& flag, int least, int most) const;
  std::optional<double> number(const std::string& flag, double least, double most) const;
  std::optional<std::uint64_t> size(const std::string& flag) const;

  // Throws a usage error if two of these flags have the same value.
  void require_different_files(const std::vector<std::string>& names) const;
};

struct Flag {
  // "--long" or "-s,--long".
  std::string names;
  // What help calls the value; empty for a switch. One in brackets may be left out, and is then "".
  std::string value;
  std::string help;
};

struct Operand {
  enum class Kind { none, word, program };  // A program takes the rest of the command line.

  Kind kind = Kind::none;
  std::string name;
  std::string help;
};

struct Command {
  std::string name;
  std::string summary;
  std::string example;
  // For help: the exit statuses that it has beside 0, 1 and 2.
  std::string other_statuses;
  Operand operand;
  std::vector<Flag> flags;
  // Returns the exit status.
  int (*run)(const Arguments&) = nullptr;
};

Command run_command();
Command bench_command();
Command plan_command();
Command info_command();
Command verify_command();
Command train_command();
Command check_command();
Command scale_command();

// Runs the command that the words after the program's name ask for, or answers --help or
// --version. Returns the exit status.
int dispatch(std::span<const Command> commands, const std::vector<std::string>& words);

}  // namespace ringfold::cli
