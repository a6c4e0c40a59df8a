#include "adapters/torch/job.hpp"

#include <ATen/core/LegacyTypeDispatch.h>

#include "ringfold/error.hpp"

namespace ringfold::pytorch {

void Job::run(Communicator& group, const CallOptions& options) const try {
  // Parameters and inference tensors are written like any others.
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  if (body) body(group, options);
} catch (const Error&) {
  throw;
} catch (const std::exception& error) {
  // Such as a lack of memory for a copy. The peers would take this rank's next call for this one.
  const auto* of_pytorch = dynamic_cast<const c10::Error*>(&error);
  group.abort(of_pytorch != nullptr ? of_pytorch->what_without_backtrace() : error.what());
  throw;
}

}  // namespace ringfold::pytorch
