// Overlap, groups, and sends and receives.

#include <array>
#include <cstdio>
#include <ringfold/ringfold.hpp>
#include <vector>

int main() {
  const ringfold::Context context = ringfold::Context::from_environment();
  ringfold::Communicator world = context.world();
  const int rank = world.rank();
  const int size = world.size();

  // Local peers read this bucket where it lies, and the call advances while the caller computes.
  const ringfold::Allocation memory = context.allocate(4 << 20);
  const std::span<float> bucket = memory.as<float>();
  for (float& gradient : bucket) gradient = static_cast<float>(rank);
  ringfold::Request averaged = world.all_reduce_async(bucket, ringfold::Op::average);

  // Even and odd ranks form a group each.
  ringfold::Communicator half = world.split(rank % 2);
  const std::array own{rank};
  std::vector<int> members(half.size());
  half.all_gather(own, members);

  // Every rank sends first. Started together, the calls cannot deadlock.
  std::array<int, 1> neighbour{};
  std::array exchange{world.send_async(own, (rank + 1) % size),
                      world.receive_async(neighbour, ringfold::kAnySource)};
  ringfold::wait_all(exchange);

  averaged.wait();
  std::printf("rank %d: average %g, last of its half %d, neighbour %d\n", rank, bucket[0],
              members.back(), neighbour[0]);
}
