#include <cstddef>

#include "adapters/c/boundary.hpp"

using namespace ringfold;
using namespace ringfold::detail;

ringfold_status ringfold_comm_rank(ringfold_comm comm, int* rank) {
  return guarded([&] { non_null(rank, "rank") = handles().comms[comm].rank(); });
}

ringfold_status ringfold_comm_size(ringfold_comm comm, int* size) {
  return guarded([&] { non_null(size, "size") = handles().comms[comm].size(); });
}

ringfold_status ringfold_comm_world_ranks(ringfold_comm comm, const int** ranks) {
  return guarded([&] { non_null(ranks, "ranks") = handles().comms[comm].world_ranks().data(); });
}

ringfold_status ringfold_comm_statistics(ringfold_comm comm, ringfold_statistics* statistics) {
  return guarded([&] {
    const std::size_t size = non_null(statistics, "statistics").struct_size;
    check_struct_size(size, offsetof(ringfold_statistics, bound_bytes) + sizeof(std::uint64_t),
                      "ringfold_statistics");
    const Statistics totals = handles().comms[comm].statistics();
    const ringfold_statistics known{size, totals.calls, totals.sent_bytes, totals.bound_bytes};
    std::memcpy(statistics, &known, std::min(size, sizeof known));
  });
}

ringfold_status ringfold_comm_subgroup(ringfold_comm comm, const int* ranks, size_t count,
                                       const char* name, ringfold_comm* part) {
  return guarded([&] {
    non_null(part, "part") = nullptr;
    *part = handles().comms.add(
        handles().comms[comm].subgroup({&non_null(ranks, "ranks"), count}, or_empty(name)));
  });
}

ringfold_status ringfold_comm_shrink(ringfold_comm comm, const ringfold_shrink_options* options,
                                     ringfold_comm* survivors) {
  return guarded([&] {
    non_null(survivors, "survivors") = nullptr;
    constexpr std::size_t kFirstSize =
        offsetof(ringfold_shrink_options, allow_minority) + sizeof(std::int64_t);
    const auto known = read_struct(options, kFirstSize, "ringfold_shrink_options");
    if (known.exclude_count != 0) non_null(known.exclude, "exclude");
    *survivors =
        handles().comms.add(handles().comms[comm].shrink({{known.exclude, known.exclude_count},
                                                          timeout_from(known.timeout_ms),
                                                          known.allow_minority != 0}));
  });
}

ringfold_status ringfold_comm_prepare_device(ringfold_comm comm, int device) {
  return guarded([&] { handles().comms[comm].prepare_device(device); });
}

ringfold_status ringfold_comm_skip(ringfold_comm comm) {
  return guarded([&] { handles().comms[comm].skip(); });
}

ringfold_status ringfold_comm_check(ringfold_comm comm) {
  return guarded([&] { handles().comms[comm].check(); });
}

ringfold_status ringfold_comm_abort(ringfold_comm comm, const char* reason) {
  return guarded([&] { handles().comms[comm].abort(or_empty(reason)); });
}

ringfold_status ringfold_comm_destroy(ringfold_comm comm) {
  return guarded([&] { handles().comms.remove(comm); });
}
