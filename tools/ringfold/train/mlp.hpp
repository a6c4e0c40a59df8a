#pragma once

#include <array>
#include <functional>
#include <vector>

#include "ringfold/train/model.hpp"
#include "train/blas.hpp"
#include "train/dataset.hpp"

namespace ringfold::cli {

// Fully connected layers with ReLU between them, on standardised pixels, under a cross-entropy
// loss.
class Mlp {
 public:
  using Indices = std::span<const std::uint64_t>;
  // May read or change each gradient before the trainer hears that it is ready.
  using GradientHook = std::function<void(std::span<float>)>;

  // `blas` and `data` outlive it. Weights are uniform within 1/√inputs, and depend on the seed
  // alone.
  Mlp(const Blas& blas, const Dataset& data, const std::vector<std::size_t>& hidden,
      std::uint64_t seed);

  // Refers to this object's memory. A layer's weight is outputs × inputs, as in PyTorch.
  train::Model model();

  // A train::Backward for the training examples.
  train::Tally backward(train::Pass& pass, const GradientHook& hook = {});

  // For each of these test examples, 1 if its label has the highest score and else 0.
  std::vector<double> mark(Indices indices);

 private:
  struct Layer {
    std::size_t inputs = 0;
    std::size_t outputs = 0;
    std::vector<float> weight;
    std::vector<float> bias;
    // A row for each example of the last pass.
    std::vector<float> input;
  };

  // Leaves the scores in outputs_.
  void forward(const Examples& examples, Indices indices);

  const Blas& blas_;
  const Dataset& data_;
  // The pixels' mean and deviation.
  std::array<float, 2> normalization_;
  std::vector<Layer> layers_;
  // The last layer's outputs, and on the way back the gradient of each layer's.
  std::vector<float> outputs_;
  std::vector<float> scratch_;
};

// Of each layer, from the inputs to the classes.
std::vector<std::size_t> layer_widths(const Dataset& data, const std::vector<std::size_t>& hidden);
std::size_t count_parameters(const std::vector<std::size_t>& widths);

}  // namespace ringfold::cli
