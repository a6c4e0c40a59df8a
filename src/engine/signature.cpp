#include "engine/signature.hpp"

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
  return fmt::format("{}call {}", call.number() >= Signature::kOnDevice ? "device " : "",
                     call.number() % Signature::kOnDevice);
}

}  // namespace

std::string describe(const Signature& call) {
  return fmt::format("{} ({})", place_of(call), name_of(call));
}

void fail_mismatch(int peer, const Signature& theirs, int self, const Signature& ours,
                   std::string_view group) {
  if (theirs.number() != ours.number()) {
    blame(ErrorCode::mismatch, peer,
          "is in {} of group {} while rank {} is in {}: one of them left out a call or had one "
          "refused, or they disagreed about the earlier one",
          describe(theirs), group, self, describe(ours));
  }
  if (name_of(theirs) != name_of(ours)) {
    blame(ErrorCode::mismatch, peer, "called {} where rank {} called {}, in {} of group {}",
          name_of(theirs), self, name_of(ours), place_of(ours), group);
  }
  const auto compare = [&](std::string_view field, const auto& their_value, const auto& our_value) {
    if (their_value == our_value) return;
    blame(ErrorCode::mismatch, peer, "passed {} {} where rank {} passed {}, in {} of group {}",
          field, their_value, self, our_value, describe(ours), group);
  };
  compare("type", to_string(theirs.type()), to_string(ours.type()));
  compare("element size", theirs.element_bytes(), ours.element_bytes());
  compare("root", theirs.root(), ours.root());
  if (ours.uneven() && !ours.counts_by_pair() && theirs.count() != ours.count()) {
    blame(ErrorCode::mismatch, peer, "passed other counts than rank {}, in {} of group {}", self,
          describe(ours), group);
  }
  compare("count", theirs.count(), ours.count());
  compare("operation", to_string(theirs.op()), to_string(ours.op()));
  compare("algorithm", algorithm_name(theirs), algorithm_name(ours));
  blame(ErrorCode::mismatch, peer, "sent rank {} a message that does not fit {} of group {}", self,
        describe(ours), group);
}

}  // namespace ringfold::detail
