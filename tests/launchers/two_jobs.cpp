// Joins its launcher's job twice, since a launcher must serve more than one context.

#include <cstdio>
#include <ringfold/ringfold.hpp>

int main() try {
  ringfold::Communicator first = ringfold::Context::from_environment().world();
  int sum[] = {first.rank() + 1};
  first.all_reduce(sum);
  int again[] = {sum[0]};
  ringfold::Context::from_environment().world().all_reduce(again);
  std::printf("rank %d of %d has %d, then %d\n", first.rank(), first.size(), sum[0], again[0]);
} catch (const ringfold::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
