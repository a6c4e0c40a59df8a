// Models for the trainer's tests, and what they should give, computed in double without the
// trainer.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ringfold/train.hpp"
#include "tests/support/job.hpp"

namespace ringfold::test {

using Doubles = std::vector<double>;
using Indices = std::vector<std::uint64_t>;

// As run_job(), with the context too.
[[nodiscard]] std::string run_training(int size,
                                       const std::function<void(Context&, Communicator&)>& body,
                                       const Options& options = {}, Ranks kind = kDefaultRanks);
// The test fails if a rank does.
void check_training(int size, const std::function<void(Context&, Communicator&)>& body,
                    const Options& options = {});

// From -1 to 1, and a function of the seed and of its arguments alone.
double noise(std::uint64_t a, std::uint64_t b);

// The norm of the difference, over that of `expected`.
double distance(const Doubles& actual, const Doubles& expected);
Doubles doubles(const std::vector<float>& values);

// Parameters "p0", "p1" and so on, of which the even ones decay.
class Tensors {
 public:
  // Types are taken in turn. The salt picks the first values.
  explicit Tensors(const std::vector<std::size_t>& sizes,
                   const std::vector<DataType>& types = {DataType::float32}, int salt = 0);
  Tensors(const Tensors&) = delete;
  Tensors& operator=(const Tensors&) = delete;

  // Side by side.
  Doubles values() const;
  // Writes `gradient` times the loss scale, from the last parameter to the first.
  void deliver(train::Pass& pass, const Doubles& gradient) const;

  train::Model model;

 private:
  std::vector<std::vector<float>> memory_;
};

// A regression with one hidden layer, on examples that are made up from their numbers.
class Toy : public Tensors {
 public:
  static constexpr std::size_t kInputs = 37;
  static constexpr std::size_t kHidden = 8;
  static constexpr std::size_t kCount = (kInputs + 2) * kHidden + 1;

  explicit Toy(const std::vector<DataType>& types = {DataType::float32}, int salt = 0);

  // Masked, fractional and long examples: 0, 0.5, 2, 4.5 and 8.
  static double weight_of(std::uint64_t example);

  // Weighted sums over the examples.
  train::Tally sums(std::span<const std::uint64_t> examples, Doubles& gradient) const;
  Doubles mean_gradient(std::span<const std::uint64_t> examples) const;
  // Over examples 0 to count - 1.
  double mean_loss(std::uint64_t count) const;

  train::Tally run(train::Pass& pass, std::span<const std::uint64_t> examples) const;
  const train::Backward backward = [this](train::Pass& pass) { return run(pass, pass.examples()); };
};

Indices count_up(std::uint64_t first, std::uint64_t count);

void take_steps(train::Trainer& trainer, train::Sampler& sampler, const train::Backward& backward,
                int steps);

}  // namespace ringfold::test
