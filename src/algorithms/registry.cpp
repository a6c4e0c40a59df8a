#include "algorithms/algorithm.hpp"

// One line an algorithm. Of two that cost the same, the earlier is chosen.
#define RINGFOLD_ALGORITHMS(X) \
  X(kDirect)                   \
  X(kOneShot)                  \
  X(kTwoShot)                  \
  X(kRing)                     \
  X(kTree)                     \
  X(kRecursiveDoubling)        \
  X(kCirculant)                \
  X(kBinomial)                 \
  X(kHierarchical)

namespace ringfold::detail {

#define RINGFOLD_DECLARE(name) extern const Algorithm name;
RINGFOLD_ALGORITHMS(RINGFOLD_DECLARE)

std::span<const Algorithm* const> algorithms() {
#define RINGFOLD_ADDRESS(name) &(name),
  static constexpr const Algorithm* kAll[] = {RINGFOLD_ALGORITHMS(RINGFOLD_ADDRESS)};
  return kAll;
}

}  // namespace ringfold::detail
