#include "command.hpp"
#include "failure.hpp"
#include "parse.hpp"

namespace ringfold::cli {

std::optional<std::string> Arguments::text(const std::string& flag) const {
  const auto found = flags.find(flag);
  if (found == flags.end()) return std::nullopt;
  return found->second;
}

std::optional<int> Arguments::integer(const std::string& flag, int least, int most) const {
  if (!has(flag)) return std::nullopt;
  return parse_integer(flag, flags.at(flag), least, most);
}

std::optional<double> Arguments::number(const std::string& flag, double least, double most) const {
  if (!has(flag)) return std::nullopt;
  return parse_number(flag, flags.at(flag), least, most);
}

std::optional<std::uint64_t> Arguments::size(const std::string& flag) const {
  if (!has(flag)) return std::nullopt;
  return parse_size(flag, flags.at(flag));
}

void Arguments::require_different_files(const std::vector<std::string>& names) const {
  for (auto one = names.begin(); one != names.end(); ++one) {
    for (auto other = one + 1; other != names.end(); ++other) {
      if (has(*one) && text(*one) == text(*other))
        throw usage_error(*one + " and " + *other + " name the same file");
    }
  }
}

}  // namespace ringfold::cli
