#include <unordered_map>

#include "adapters/c/boundary.hpp"

using namespace ringfold;
using namespace ringfold::detail;

namespace {

using Allocations = std::unordered_map<void*, Allocation>;

// Never destroyed, like the handles. Under the ForkLock.
Allocations& allocations() {
  static auto* const all = new Allocations;
  return *all;
}

}  // namespace

ringfold_status ringfold_allocate(ringfold_context context, size_t bytes, void** data) {
  return guarded([&] {
    non_null(data, "data") = nullptr;
    const Allocation made = handles().contexts[context].allocate(bytes);
    if (made.data() == nullptr) return;
    const ForkLock lock;
    allocations().emplace(made.data(), made);
    *data = made.data();
  });
}

ringfold_status ringfold_free(void* data) {
  return guarded([&] {
    if (data == nullptr) return;
    // Destroyed after the lock is released, because that may close the context.
    Allocation doomed;
    const ForkLock lock;
    const auto entry = allocations().extract(data);
    if (!entry) {
      fail(ErrorCode::invalid_argument,
           "the argument `data` was freed, or is not from ringfold_allocate()");
    }
    doomed = std::move(entry.mapped());
  });
}
