#include "plan_units.hpp"

#include <fmt/core.h>

#include <cctype>
#include <charconv>
#include <cmath>
#include <span>

#include "failure.hpp"

namespace ringfold::cli {
namespace {

struct Unit {
  std::string_view name;
  double size;
};

constexpr Unit kPrefixes[] = {{"", 1},        {"k", 1e3},     {"m", 1e6},
                              {"g", 1e9},     {"t", 1e12},    {"ki", 0x1p10},
                              {"mi", 0x1p20}, {"gi", 0x1p30}, {"ti", 0x1p40}};
constexpr Unit kDurations[] = {{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}, {"s", 1}};
constexpr Unit kCounts[] = {{"", 1}, {"k", 1e3}, {"m", 1e6}, {"b", 1e9}, {"t", 1e12}};

// NaN if there is none, so that it spoils whatever is computed from it.
double size_of_unit(std::span<const Unit> units, std::string_view name) {
  for (const Unit& unit : units) {
    if (unit.name == name) return unit.size;
  }
  return NAN;
}

struct Quantity {
  // NaN if there is none, and infinite if it does not fit.
  double number = NAN;
  // In lower case, without spaces.
  std::string unit;
};

Quantity split(std::string_view text) {
  Quantity quantity;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, quantity.number);
  if (error == std::errc::result_out_of_range) quantity.number = INFINITY;
  for (const unsigned char c : std::string_view(stop, end)) {
    if (c != ' ') quantity.unit += static_cast<char>(std::tolower(c));
  }
  return quantity;
}

bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

void require(bool holds, std::string_view what, std::string_view text, std::string_view problem) {
  if (!holds) throw usage_error(fmt::format("{}: '{}' {}", what, text, problem));
}

// Three digits would round this to 1000.
constexpr double kNextPrefix = 999.5;

}  // namespace

double parse_speed(std::string_view what, std::string_view text) {
  const Quantity quantity = split(text);
  std::string_view prefix = quantity.unit;
  if (!take_suffix(prefix, "/s")) take_suffix(prefix, "ps");
  const bool bits = take_suffix(prefix, "bit") || take_suffix(prefix, "bits");
  const bool bytes = !bits && (take_suffix(prefix, "byte") || take_suffix(prefix, "bytes") ||
                               (take_suffix(prefix, "b") && text.ends_with("B/s")));
  const double speed = quantity.number * size_of_unit(kPrefixes, prefix) / (bits ? 8 : 1);
  require(!std::isnan(speed), what, text,
          "is not a speed; write one like 200Gbit/s, 100mbit or 25GB/s");
  require(bits || bytes, what, text,
          "could mean bits or bytes; write it like 200Gbit/s for bits, or 25GB/s for bytes");
  require(speed >= 1 && speed <= 1e15, what, text, "is not a speed from 1B/s to 1000TB/s");
  return speed;
}

double parse_duration(std::string_view what, std::string_view text) {
  const auto [number, unit] = split(text);
  const double seconds = number == 0 && unit.empty() ? 0 : number * size_of_unit(kDurations, unit);
  require(!std::isnan(seconds), what, text, "is not a time; write one like 5us, 1.5ms or 2s");
  require(!std::signbit(seconds) && seconds <= 1e6, what, text, "is not a time from 0 to 1000000s");
  return seconds;
}

std::uint64_t parse_count(std::string_view what, std::string_view text) {
  const auto [number, unit] = split(text);
  const double count = number * size_of_unit(kCounts, unit);
  require(!std::isnan(count), what, text, "is not a count; write one like 7B, 7e9 or 125M");
  // 1.1B is not whole in binary.
  const bool whole = std::abs(count - std::round(count)) <= count * 1e-15;
  require(whole && count >= 1 && count <= 1e15, what, text, "is not a whole number from 1 to 1e15");
  return static_cast<std::uint64_t>(std::round(count));
}

std::string format_decimal(double value, std::string_view unit) {
  static constexpr std::string_view kNames[] = {"", "k", "M", "G", "T", "P", "E", "Z"};
  std::size_t power = 0;
  for (; value >= kNextPrefix && power + 1 < std::size(kNames); ++power) value /= 1000;
  return fmt::format("{:.3g} {}{}", value, kNames[power], unit);
}

std::string format_duration(double seconds) {
  if (seconds == 0 || seconds >= kNextPrefix) return fmt::format("{:.0f} s", seconds);
  static constexpr std::string_view kNames[] = {"ns", "us", "ms", "s"};
  double value = seconds * 1e9;
  std::size_t power = 0;
  for (; value >= kNextPrefix && power + 1 < std::size(kNames); ++power) value /= 1000;
  return fmt::format("{:.3g} {}", value, kNames[power]);
}

}  // namespace ringfold::cli
