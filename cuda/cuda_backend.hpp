#pragma once

#include <memory>

#include "device/backend.hpp"

namespace ringfold::detail::device {

// As Module::open.
std::unique_ptr<Backend> open_backend(const Setup& setup);

}  // namespace ringfold::detail::device
