// The quantities of `ringfold plan`. Every prefix is a power of 1000, unless it ends in "i". A bad
// value throws a usage error that starts with `what`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ringfold::cli {

// Bytes a second, from 200Gbit/s, 100mbit, 25GB/s or 12GiB/s. What could be read as either bits or
// bytes, such as 200G, 25gb/s or 100mbps, is refused.
double parse_speed(std::string_view what, std::string_view text);

// Seconds, from 200ns, 5us, 1.5ms or 2s.
double parse_duration(std::string_view what, std::string_view text);

// A whole number above zero, from 7000000000, 7e9, 7B or 125M.
std::uint64_t parse_count(std::string_view what, std::string_view text);

// "31.4 GB" and "1.12 s", to three digits.
std::string format_decimal(double value, std::string_view unit);
std::string format_duration(double seconds);

}  // namespace ringfold::cli
