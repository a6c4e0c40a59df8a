#include "ringfold/context.hpp"

#include <numeric>

#include "api/arguments.hpp"
#include "base/errors.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/mpi.hpp"
#include "engine/group.hpp"
#include "engine/settings/transport_kinds.hpp"

namespace ringfold {
namespace detail {
namespace {

JoinOptions join_options(const Settings& settings) {
  return {settings.timeout,
          settings.interface_name,
          settings.log_level,
          settings.module_path,
          settings.forces(kMpiTransport),
          settings.link_timeout,
          settings.token,
          settings.interrupted};
}

// A last round makes a failure here, too, a failure of all ranks.
std::shared_ptr<Group> make_world(Exchange& exchange, Settings settings) {
  std::shared_ptr<Group> world;
  try {
    // A forked child leaves it alone: it is still the parent's.
    const std::shared_ptr<Runtime> runtime(new Runtime(exchange, std::move(settings)),
                                           [birthplace = Birthplace()](Runtime* made) {
                                             if (!birthplace.is_elsewhere()) delete made;
                                           });
    std::vector<int> members(exchange.size());
    std::iota(members.begin(), members.end(), 0);
    world = Group::make(runtime, kWorldId, "world", std::move(members), exchange.rank());
    exchange.all_gather({});
    return world;
  } catch (...) {
    const Error error = current_error();
    exchange.abandon(error);
    // Ranks that came through that round would otherwise blame this one for leaving.
    if (world) world->end_with(error);
    throw;
  }
}

template <typename Join>
std::shared_ptr<Group> start(const Options& options, Join join) {
  try {
    Settings settings = read_settings(options);
    warn_of_unknown_settings(settings);
    // Finds settings that contradict each other before anyone waits for this rank.
    [[maybe_unused]] const Selector trial({}, settings);

    const std::unique_ptr<Exchange> exchange = join(join_options(settings));
    return make_world(*exchange, std::move(settings));
  } catch (...) {
    throw current_error();
  }
}

}  // namespace
}  // namespace detail

UniqueId UniqueId::create(const Options& options) {
  try {
    return detail::open_rendezvous(detail::join_options(detail::read_settings(options)));
  } catch (...) {
    throw detail::current_error();
  }
}

Context::Context(std::shared_ptr<detail::Group> world) noexcept : world_(std::move(world)) {}

Context Context::from_environment(const Options& options) {
  return Context(detail::start(options, detail::join_from_environment));
}

Context Context::from_unique_id(const UniqueId& id, int rank, int size, const Options& options) {
  return Context(detail::start(options, [&](const detail::JoinOptions& join) {
    return detail::join_by_unique_id(id, rank, size, join);
  }));
}

Context Context::from_store(Store& store, int rank, int size, const Options& options) {
  return Context(detail::start(options, [&](const detail::JoinOptions& join) {
    return detail::join_by_store(store, rank, size, join);
  }));
}

Context Context::from_mpi_handle(int fortran_communicator, const Options& options) {
  return Context(detail::start(options, [&](const detail::JoinOptions& join) {
    return detail::join_by_mpi(fortran_communicator, join);
  }));
}

Allocation Context::allocate(std::size_t bytes) const try {
  const std::shared_ptr<detail::Runtime> runtime = group_of(world_.group_).runtime();
  Allocation allocation;
  if (bytes == 0) return allocation;
  if (bytes > detail::kMostBytes)
    detail::fail(ErrorCode::out_of_memory, "{} bytes is more than any memory holds", bytes);
  std::byte* memory = nullptr;
  runtime->driver.exclusively_or_throw([&] { memory = runtime->allocator.allocate(bytes); });
  allocation.size_ = bytes;
  allocation.memory_.reset(
      memory, [runtime, bytes, birthplace = detail::Birthplace()](std::byte* start) {
        if (birthplace.is_elsewhere()) return;
        runtime->driver.exclusively([&] { runtime->allocator.deallocate(start, bytes); });
      });
  return allocation;
} catch (...) {
  throw detail::current_error();
}

std::vector<std::string> Context::recent_calls() const try {
  detail::Runtime& runtime = *group_of(world_.group_).runtime();
  std::vector<std::string> lines;
  runtime.driver.exclusively_or_throw([&] { lines = runtime.recent_calls(); });
  return lines;
} catch (...) {
  throw detail::current_error();
}

}  // namespace ringfold
