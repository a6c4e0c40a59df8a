#include "engine/runtime.hpp"

#include "bootstrap/exchange.hpp"

namespace ringfold::detail {

Runtime::Runtime(Exchange& exchange, Settings chosen)
    : settings(std::move(chosen)),
      log(settings.log_level, exchange.rank()),
      mesh(connect_mesh(exchange, settings)),
      allocator(mesh, settings.single_copy != SingleCopy::off),
      health(mesh),
      driver(mesh, health, settings.interrupted) {}

}  // namespace ringfold::detail
