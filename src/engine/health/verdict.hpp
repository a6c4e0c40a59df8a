// Says which rank is the odd one out, given what calls some of them have made. Pure.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "engine/health/bulletin.hpp"

namespace ringfold::detail {

// By world rank.
using Histories = std::map<int, CallHistory>;

struct Verdict {
  Error error;
  // The first call that the ranks differ on.
  Signature call;
  // Ranks that were not heard could not change it.
  bool firm = false;
};

// Nothing if the histories agree. The call that most ranks made is taken to be right; among equals,
// that of the lowest rank.
std::optional<Verdict> weigh_histories(const Histories& histories, int group_size,
                                       std::string_view group);

}  // namespace ringfold::detail
