// The calls that create communicators.

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "group.hpp"
#include "ringfold/context.hpp"
#include "settings.hpp"

namespace ringfold::detail::nccl {
namespace {

static_assert(NCCL_SPLIT_NOCOLOR == kNoColor);

ncclUniqueId create_id() {
  return std::bit_cast<ncclUniqueId>(UniqueId::create(options_from_environment()).bytes);
}

void check_positive(std::string_view name, int value) {
  if (value < 1) fail(ncclInvalidArgument, "`{}` is {}, but must be 1 or more", name, value);
}

ncclComm_t defer_init(Deferred& deferred, const ncclUniqueId& given, int rank, int size, int device,
                      bool blocking) {
  const auto comm = std::make_shared<Comm>(device, blocking);
  const UniqueId id{std::bit_cast<decltype(UniqueId::bytes)>(given)};
  const Clique clique = std::hash<std::string_view>()({given.internal, sizeof given.internal});
  deferred.jobs.push_back({comm, comm, [=, options = options_from_environment()] {
                             Communicator world =
                                 Context::from_unique_id(id, rank, size, options).world();
                             world.prepare_device(device);
                             comm->start(std::move(world), clique);
                           }});
  return add_handle(comm);
}

ncclComm_t defer_split(Deferred& deferred, const std::shared_ptr<Comm>& parent, int color, int key,
                       bool blocking) {
  const auto child = color == kNoColor ? nullptr : std::make_shared<Comm>(parent->device, blocking);
  deferred.jobs.push_back({parent, child, [=, group = parent->open_group()]() mutable {
                             const Clique clique = parent->next_child(color);
                             Communicator part = group.split(color, key);
                             if (!child) return;
                             part.prepare_device(child->device);
                             child->start(std::move(part), clique);
                           }});
  return child ? add_handle(child) : nullptr;
}

std::vector<int> ranks_without(const Communicator& group, const int* excluded, int count) {
  check_positive("excludeRanksCount", count);
  std::vector<int> ranks(group.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  for (const int rank : std::span(&non_null(excluded, "excludeRanksList"), count)) {
    check_rank("excludeRanksList", rank, group.size());
    if (rank == group.rank())
      fail(ncclInvalidArgument, "rank {} is excluded, so must not call", rank);
    std::erase(ranks, rank);
  }
  return ranks;
}

// The caller says who is left, so there is nothing to agree on, and the parent may live on.
ncclComm_t defer_shrink(Deferred& deferred, const std::shared_ptr<Comm>& parent,
                        const std::vector<int>& ranks, bool aborts, bool blocking) {
  const auto child = std::make_shared<Comm>(parent->device, blocking);
  deferred.jobs.push_back({parent, child, [=, group = parent->open_group()]() mutable {
                             if (aborts)
                               group.abort("ncclCommShrink was called with NCCL_SHRINK_ABORT");
                             Communicator rest = group.subgroup(ranks, "shrunk");
                             rest.prepare_device(child->device);
                             child->start(std::move(rest), parent->next_remainder(ranks));
                           }});
  return add_handle(child);
}

// As grouped(), for a call that hands out `count` handles. If it fails, they are null.
template <typename Defer>
ncclResult_t creating(std::string_view function, ncclComm_t* first, int count, Defer defer) {
  const std::span<ncclComm_t> handles(first, first != nullptr ? std::max(count, 0) : 0);
  std::ranges::fill(handles, nullptr);
  const ncclResult_t result = grouped(function, [&](Deferred& deferred) {
    if (first == nullptr) fail(ncclInvalidArgument, "the place for the new communicator is null");
    defer(deferred);
  });
  if (result != ncclSuccess && result != ncclInProgress) {
    for (ncclComm_t& handle : handles) remove_handle(std::exchange(handle, nullptr));
  }
  return result;
}

// One rendezvous serves any number of ranks, so only the first id is used.
ncclResult_t init_rank(std::string_view function, ncclComm_t* comm, int size, int rank,
                       const ncclUniqueId* ids, int id_count, const ncclConfig_t* config) {
  return creating(function, comm, 1, [&](Deferred& deferred) {
    check_positive("nranks", size);
    check_rank("rank", rank, size);
    check_positive("nId", id_count);
    const bool blocking = is_blocking(config, true);
    *comm = defer_init(deferred, non_null(ids, "commIds"), rank, size, current_device(), blocking);
  });
}

}  // namespace
}  // namespace ringfold::detail::nccl

using namespace ringfold::detail::nccl;

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  return guarded(__func__, [&] {
    ncclUniqueId& id = non_null(uniqueId, "uniqueId");
    id = create_id();
  });
}
RINGFOLD_PNCCL(ncclGetUniqueId);

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  return init_rank(__func__, comm, nranks, rank, &commId, 1, nullptr);
}
RINGFOLD_PNCCL(ncclCommInitRank);

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  return init_rank(__func__, comm, nranks, rank, &commId, 1, config);
}
RINGFOLD_PNCCL(ncclCommInitRankConfig);

ncclResult_t ncclCommInitRankScalable(ncclComm_t* newcomm, int nranks, int myrank, int nId,
                                      ncclUniqueId* commIds, ncclConfig_t* config) {
  return init_rank(__func__, newcomm, nranks, myrank, commIds, nId, config);
}
RINGFOLD_PNCCL(ncclCommInitRankScalable);

ncclResult_t ncclCommInitAll(ncclComm_t* comm, int ndev, const int* devlist) {
  return creating(__func__, comm, ndev, [&](Deferred& deferred) {
    check_positive("ndev", ndev);
    int devices = 0;
    check_cuda(cudaGetDeviceCount(&devices), "counting the devices");
    const auto device_of = [&](int rank) { return devlist != nullptr ? devlist[rank] : rank; };
    for (int rank = 0; rank < ndev; ++rank) {
      if (device_of(rank) >= 0 && device_of(rank) < devices) continue;
      fail(ncclInvalidArgument, "rank {} is to use device {}, but the devices are 0 to {}", rank,
           device_of(rank), devices - 1);
    }
    const ncclUniqueId id = create_id();
    for (int rank = 0; rank < ndev; ++rank)
      comm[rank] = defer_init(deferred, id, rank, ndev, device_of(rank), true);
  });
}
RINGFOLD_PNCCL(ncclCommInitAll);

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm,
                           ncclConfig_t* config) {
  return creating(__func__, newcomm, 1, [&](Deferred& deferred) {
    const std::shared_ptr<Comm> parent = find_comm(comm);
    if (color < 0 && color != NCCL_SPLIT_NOCOLOR) {
      fail(ncclInvalidArgument, "the color is {}, but must be 0 or more, or NCCL_SPLIT_NOCOLOR",
           color);
    }
    *newcomm = defer_split(deferred, parent, color, key, is_blocking(config, parent->blocking));
  });
}
RINGFOLD_PNCCL(ncclCommSplit);

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excludeRanksList, int excludeRanksCount,
                            ncclComm_t* newcomm, ncclConfig_t* config, int shrinkFlags) {
  return creating(__func__, newcomm, 1, [&](Deferred& deferred) {
    const std::shared_ptr<Comm> parent = find_comm(comm);
    if (shrinkFlags != NCCL_SHRINK_DEFAULT && shrinkFlags != NCCL_SHRINK_ABORT) {
      fail(ncclInvalidArgument,
           "the flags are {}, but must be NCCL_SHRINK_DEFAULT or NCCL_SHRINK_ABORT", shrinkFlags);
    }
    *newcomm = defer_shrink(
        deferred, parent, ranks_without(parent->open_group(), excludeRanksList, excludeRanksCount),
        shrinkFlags == NCCL_SHRINK_ABORT, is_blocking(config, parent->blocking));
  });
}
RINGFOLD_PNCCL(ncclCommShrink);
