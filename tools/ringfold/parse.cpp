#include "parse.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <limits>

#include "failure.hpp"

namespace ringfold::cli {
namespace {

constexpr std::string_view kUnitPrefixes = "kmgtpe";

template <typename Enum>
struct Alias {
  std::string_view name;
  Enum value;
};

constexpr Alias<DataType> kNcclTypes[] = {
    {"half", DataType::float16}, {"float", DataType::float32}, {"double", DataType::float64}};
constexpr Alias<DataType> kShortTypes[] = {{"fp16", DataType::float16},
                                           {"bf16", DataType::bfloat16},
                                           {"fp32", DataType::float32},
                                           {"fp64", DataType::float64}};
constexpr Alias<Op> kNcclOps[] = {
    {"prod", Op::product}, {"avg", Op::average}, {"mulsum", Op::premultiplied_sum}};
constexpr Alias<Op> kShortOps[] = {{"and", Op::bit_and}, {"or", Op::bit_or}, {"xor", Op::bit_xor}};

std::string normalize(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

// Removes the leading digits of `text` and returns them.
std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

// Bytes in a unit such as "m", "mb" or "mib"; 0 if it is none.
std::uint64_t unit_bytes(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const std::size_t power = kUnitPrefixes.find(unit.front());
  unit.remove_prefix(1);
  const bool known = unit.empty() || unit == "b" || unit == "i" || unit == "ib";
  return power != std::string_view::npos && known ? std::uint64_t{1} << (10 * (power + 1)) : 0;
}

template <typename Enum>
std::vector<Enum> parse_enums(std::string_view what, std::string_view text,
                              std::span<const Enum> all, std::span<const Alias<Enum>> nccl_names,
                              std::span<const Alias<Enum>> short_names) {
  std::vector<std::string> names;
  std::vector<Enum> meanings(all.begin(), all.end());
  for (const Enum value : all) names.emplace_back(to_string(value));
  for (const auto aliases : {nccl_names, short_names}) {
    for (const auto& [name, value] : aliases) {
      names.emplace_back(name);
      meanings.push_back(value);
    }
  }
  names.emplace_back("all");

  std::vector<Enum> values;
  for (const std::string& item : parse_list(what, text)) {
    if (item == "all") return {all.begin(), all.end()};
    const Enum value = meanings[parse_choice(what, item, names)];
    if (std::find(values.begin(), values.end(), value) == values.end()) values.push_back(value);
  }
  return values;
}

template <typename Enum>
std::string_view alias_or_name(std::span<const Alias<Enum>> aliases, Enum value) {
  for (const Alias<Enum>& alias : aliases) {
    if (alias.value == value) return alias.name;
  }
  return to_string(value);
}

}  // namespace

std::uint64_t parse_size(std::string_view what, std::string_view text) {
  const std::string lower = normalize(text);
  std::string_view rest = lower;
  const std::string_view whole = take_digits(rest);
  std::string_view fraction;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    fraction = take_digits(rest);
  }
  const std::uint64_t unit = unit_bytes(normalize(rest));
  const bool splits_a_byte = unit == 1 && fraction.find_first_not_of('0') != std::string_view::npos;
  if ((whole.empty() && fraction.empty()) || unit == 0 || splits_a_byte) {
    throw usage_error(fmt::format(
        "{}: '{}' is not a size; write one like 26214400, 25M, 25MiB or 1.5G", what, text));
  }

  std::uint64_t units = 0;
  const auto error = std::from_chars(whole.data(), whole.data() + whole.size(), units).ec;
  if (error == std::errc::result_out_of_range ||
      units > std::numeric_limits<std::uint64_t>::max() / unit) {
    throw usage_error(fmt::format("{}: '{}' is too large for 64 bits", what, text));
  }
  std::uint64_t part = 0;
  for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit) {
    part = (part + static_cast<std::uint64_t>(*digit - '0') * unit) / 10;
  }
  return units * unit + part;
}

std::string format_size(double bytes) {
  static constexpr std::string_view kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t power = 0;
  for (; bytes >= 1024 && power + 1 < std::size(kUnits); ++power) bytes /= 1024;
  return fmt::format("{:.4g} {}", bytes, kUnits[power]);
}

int parse_integer(std::string_view what, std::string_view text, int least, int most) {
  int value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || value < least || value > most) {
    throw usage_error(
        fmt::format("{}: '{}' is not a whole number from {} to {}", what, text, least, most));
  }
  return value;
}

double parse_number(std::string_view what, std::string_view text, double least, double most) {
  double value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc() && stop == end && value >= least && value <= most) return value;
  throw usage_error(
      fmt::format("{}: '{}' is not a number from {:g} to {:g}", what, text, least, most));
}

std::size_t parse_choice(std::string_view what, std::string_view text,
                         std::span<const std::string> choices) {
  const auto found = std::find(choices.begin(), choices.end(), normalize(text));
  if (found == choices.end()) {
    throw usage_error(fmt::format("{}: '{}' is not one of: {}", what, text, join(choices, ", ")));
  }
  return static_cast<std::size_t>(found - choices.begin());
}

std::vector<std::string> parse_list(std::string_view what, std::string_view text) {
  std::vector<std::string> items;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    std::string item = normalize(text.substr(start, end - start));
    if (item.empty()) throw usage_error(fmt::format("{}: '{}' has an empty item", what, text));
    if (std::find(items.begin(), items.end(), item) == items.end())
      items.push_back(std::move(item));
    start = end + 1;
  }
  return items;
}

std::vector<DataType> parse_types(std::string_view what, std::string_view text) {
  return parse_enums<DataType>(what, text, kDataTypes, kNcclTypes, kShortTypes);
}

std::vector<Op> parse_ops(std::string_view what, std::string_view text) {
  return parse_enums<Op>(what, text, kOps, kNcclOps, kShortOps);
}

std::string_view column_name(DataType type) { return alias_or_name<DataType>(kNcclTypes, type); }

std::string_view column_name(Op op) { return alias_or_name<Op>(kNcclOps, op); }

std::string join(std::span<const std::string> items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) {
    if (&item != items.data()) text += separator;
    text += item;
  }
  return text;
}

}  // namespace ringfold::cli
