// Values as people type them. Letter case never matters. A bad value throws a usage error that
// starts with `what`, usually the flag, and says what would be right.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ringfold/types.hpp"

namespace ringfold::cli {

// 26214400, 25M, 25MiB, "25 mb" or 1.5G. Every unit is a power of 1024.
std::uint64_t parse_size(std::string_view what, std::string_view text);

// "8 B", "25 MiB" or "1.5 GiB", to four digits.
std::string format_size(double bytes);

int parse_integer(std::string_view what, std::string_view text, int least, int most);
double parse_number(std::string_view what, std::string_view text, double least, double most);

// The position of `text` among `choices`.
std::size_t parse_choice(std::string_view what, std::string_view text,
                         std::span<const std::string> choices);

// The items of a comma list, trimmed and in lower case, each once.
std::vector<std::string> parse_list(std::string_view what, std::string_view text);

// A comma list of ringfold's or nccl-tests' names, or "all".
std::vector<DataType> parse_types(std::string_view what, std::string_view text);
std::vector<Op> parse_ops(std::string_view what, std::string_view text);

// The name that nccl-tests prints, or ringfold's where it has none.
std::string_view column_name(DataType type);
std::string_view column_name(Op op);

std::string join(std::span<const std::string> items, std::string_view separator);

}  // namespace ringfold::cli
