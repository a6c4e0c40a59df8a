// Stands in for libFuzzer, so that a target which no longer gets past the first check is noticed.
#include <random>

#include "frame.hpp"

int main() {
  using namespace ringfold::fuzz;
  std::minstd_rand random;
  int refused = 0;
  for (const std::string& seed : seeds()) {
    expect(try_input(seed), "a seed is accepted");
    for (int trial = 0; trial < 100 && !seed.empty(); ++trial) {
      std::string damaged = seed;
      const std::size_t place = random() % seed.size();
      damaged[place] = static_cast<char>(random());
      if (trial % 4 == 0) damaged.resize(place);
      refused += try_input(damaged) ? 0 : 1;
    }
  }
  expect(refused > 0, "some damage is refused");
}
