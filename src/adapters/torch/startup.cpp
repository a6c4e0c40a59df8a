#include "adapters/torch/startup.hpp"

#include "adapters/torch/errors.hpp"
#include "adapters/torch/fresh_store.hpp"
#include "adapters/torch/interpreter.hpp"

namespace ringfold::pytorch {
namespace {

Options options_with(Timeout timeout) {
  return {.timeout = timeout_from(timeout), .interrupted = interrupted};
}

}  // namespace

Timeout timeout_from(Timeout given) { return given && given->count() <= 0 ? kNoTimeout : given; }

Context join_through_store(c10d::Store& store, int rank, int size, Timeout timeout) try {
  FreshStore keys(store, rank, size);
  Context context = Context::from_store(keys, rank, size, options_with(timeout));
  // The store may live in rank 0, which must not exit while another rank still reads it.
  context.world().barrier();
  throw_if_interrupted();
  return context;
} catch (...) {
  rethrow_for_python();
}

Context join_through_launcher(Timeout timeout) try {
  return Context::from_environment(options_with(timeout));
} catch (...) {
  rethrow_for_python();
}

}  // namespace ringfold::pytorch
