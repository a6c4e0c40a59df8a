#include "command.hpp"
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

std::optional<std::uint64_t> Arguments::size(const std::string& flag) const {
  if (!has(flag)) return std::nullopt;
  return parse_size(flag, flags.at(flag));
}

}  // namespace ringfold::cli
