#include "engine/executor/signature.hpp"

#include "algorithms/algorithm.hpp"
#include "base/errors.hpp"

namespace ringfold::detail {
namespace {

std::string_view algorithm_name(const Signature& call) {
  return call.algorithm() < algorithms().size() ? algorithms()[call.algorithm()]->name : "invalid";
}

std::string name_of(const Signature& call) {
  return fmt::format("{}{}", to_string(call.collective()), call.uneven() ? "_v" : "");
}

std::string place_of(const Signature& call) {
  return fmt::format("{}call {}", call.on_device() ? "device " : "",
                     call.number() % Signature::kOnDevice);
}

// Follows "rank N ".
std::string difference(const Signature& theirs, int self, const Signature& ours,
                       std::string_view group) {
  if (theirs.number() != ours.number()) {
    return fmt::format(
        "is in {} of group {} while rank {} is in {}: one of them left out a call or had one "
        "refused, or they disagreed about the earlier one",
        describe(theirs), group, self, describe(ours));
  }
  if (name_of(theirs) != name_of(ours)) {
    return fmt::format("called {} where rank {} called {}, in {} of group {}", name_of(theirs),
                       self, name_of(ours), place_of(ours), group);
  }
  const std::string place = fmt::format("{} of group {}", describe(ours), group);
  std::string first;
  const auto compare = [&](std::string_view field, const auto& their_value, const auto& our_value) {
    if (their_value == our_value || !first.empty()) return;
    first = fmt::format("passed {} {} where rank {} passed {}, in {}", field, their_value, self,
                        our_value, place);
  };
  compare("type", to_string(theirs.type()), to_string(ours.type()));
  compare("element size", theirs.element_bytes(), ours.element_bytes());
  compare("root", theirs.root(), ours.root());
  if (first.empty() && ours.uneven() && !ours.counts_by_pair() && theirs.count() != ours.count()) {
    return fmt::format("passed other counts than rank {}, in {}", self, place);
  }
  compare("count", theirs.count(), ours.count());
  compare("operation", to_string(theirs.op()), to_string(ours.op()));
  compare("algorithm", algorithm_name(theirs), algorithm_name(ours));
  if (!first.empty()) return first;
  if (theirs.ticket() != ours.ticket()) {
    return fmt::format("disagreed with rank {} about some call before {}", self, place);
  }
  return fmt::format("sent rank {} a message that does not fit {}", self, place);
}

}  // namespace

std::string describe(const Signature& call) {
  return fmt::format("{} ({})", place_of(call), name_of(call));
}

std::string describe_arguments(const Signature& call) {
  std::string text = name_of(call);
  if (call.collective() != Collective::barrier) {
    const std::string count = call.uneven() ? "" : fmt::format("{} ", call.count());
    text += fmt::format(" of {}{}", count, to_string(call.type()));
  }
  if (reduces(call.collective())) text += fmt::format(", {}", to_string(call.op()));
  if (has_root(call.collective())) text += fmt::format(", root {}", call.root());
  return fmt::format("{}, by {}", text, algorithm_name(call));
}

Error describe_mismatch(int peer, const Signature& theirs, int self, const Signature& ours,
                        std::string_view group) {
  return {ErrorCode::mismatch,
          fmt::format("rank {} {}", peer, difference(theirs, self, ours, group)), peer};
}

void fail_mismatch(int peer, const Signature& theirs, int self, const Signature& ours,
                   std::string_view group, std::vector<int> allies) {
  throw Disagreement(describe_mismatch(peer, theirs, self, ours, group), peer, ours, theirs,
                     std::move(allies));
}

}  // namespace ringfold::detail
