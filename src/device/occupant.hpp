#pragma once

namespace ringfold::detail::device {

// Whatever runs kernels on a group's device memory, which must not be freed under them.
class Occupant {
 public:
  // Only once it is drained.
  virtual ~Occupant() = default;

  // Whether all that it has launched has ended. Does not wait.
  virtual bool drained() noexcept = 0;
};

}  // namespace ringfold::detail::device
