#include <cstdio>
#include <ringfold/ringfold.hpp>
#include <vector>

int main() {
  ringfold::Communicator world = ringfold::Context::from_environment().world();
  std::vector<float> gradients(1 << 20, static_cast<float>(world.rank() + 1));
  world.all_reduce(gradients);
  std::printf("rank %d of %d has %g\n", world.rank(), world.size(), gradients.back());
}
