#include "train/mlp.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace ringfold::cli {
namespace {

// The standard fixes the engine's numbers, but not those of its distributions.
std::vector<float> uniform(std::size_t count, float bound, std::mt19937_64& random) {
  std::vector<float> values(count);
  for (float& value : values) value = bound * (static_cast<float>(random() >> 40) * 0x1p-23F - 1);
  return values;
}

void standardize(std::span<const std::uint8_t> pixels, float mean, float deviation, float* row) {
  const float factor = 1 / deviation;
  for (std::size_t i = 0; i < pixels.size(); ++i)
    row[i] = (static_cast<float>(pixels[i]) - mean) * factor;
}

void add_to_rows(std::span<float> matrix, std::span<const float> bias, float floor) {
  for (float* row = matrix.data(); row != matrix.data() + matrix.size(); row += bias.size()) {
    for (std::size_t i = 0; i < bias.size(); ++i) row[i] = std::max(row[i] + bias[i], floor);
  }
}

void sum_rows(std::span<const float> matrix, std::span<float> sum) {
  std::ranges::fill(sum, 0.0F);
  for (std::size_t first = 0; first < matrix.size(); first += sum.size()) {
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += matrix[first + i];
  }
}

void undo_relu(std::span<float> gradient, std::span<const float> output) {
  for (std::size_t i = 0; i < gradient.size(); ++i) gradient[i] = output[i] > 0 ? gradient[i] : 0;
}

// Returns the loss, and replaces the scores by `scale` times its gradient.
float cross_entropy(std::span<float> scores, std::size_t label, float scale) {
  const float highest = std::ranges::max(scores);
  const float margin = highest - scores[label];
  float total = 0;
  for (float& score : scores) total += score = std::exp(score - highest);
  for (float& score : scores) score *= scale / total;
  scores[label] -= scale;
  return margin + std::log(total);
}

}  // namespace

Mlp::Mlp(const Blas& blas, const Dataset& data, const std::vector<std::size_t>& hidden,
         std::uint64_t seed)
    : blas_(blas), data_(data), normalization_{data.mean, data.deviation} {
  std::mt19937_64 random(seed);
  const std::vector<std::size_t> widths = layer_widths(data, hidden);
  for (std::size_t i = 0; i + 1 < widths.size(); ++i) {
    const float bound = 1 / std::sqrt(static_cast<float>(widths[i]));
    layers_.push_back({widths[i], widths[i + 1], uniform(widths[i] * widths[i + 1], bound, random),
                       uniform(widths[i + 1], bound, random)});
  }
}

train::Model Mlp::model() {
  train::Model model;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    Layer& layer = layers_[i];
    const std::string name = "layers." + std::to_string(i);
    model.parameters.push_back(
        {.name = name + ".weight", .values = layer.weight, .shape = {layer.outputs, layer.inputs}});
    model.parameters.push_back({.name = name + ".bias", .values = layer.bias, .decays = false});
  }
  model.buffers.push_back(
      {.name = "normalization", .values = normalization_, .sync = train::BufferSync::none});
  return model;
}

void Mlp::forward(const Examples& examples, Indices indices) {
  const std::size_t rows = indices.size();
  std::vector<float>& pixels = layers_.front().input;
  pixels.resize(rows * examples.features);
  for (std::size_t row = 0; row < rows; ++row) {
    standardize(examples.image(indices[row]), normalization_[0], normalization_[1],
                &pixels[row * examples.features]);
  }
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    const Layer& layer = layers_[i];
    const bool last = i + 1 == layers_.size();
    std::vector<float>& output = last ? outputs_ : layers_[i + 1].input;
    output.resize(rows * layer.outputs);
    const Matrix weight{layer.weight.data(), layer.outputs, layer.inputs};
    blas_.multiply({layer.input.data(), rows, layer.inputs}, weight.transposed(), output.data());
    add_to_rows(output, layer.bias, last ? -std::numeric_limits<float>::infinity() : 0);
  }
}

train::Tally Mlp::backward(train::Pass& pass, const GradientHook& hook) {
  const Indices indices = pass.examples();
  const std::size_t rows = indices.size();
  if (rows == 0) return {};
  forward(data_.train, indices);
  train::Tally tally{.weight = static_cast<double>(rows)};
  for (std::size_t row = 0; row < rows; ++row) {
    tally.loss += cross_entropy(std::span(outputs_).subspan(row * data_.classes, data_.classes),
                                data_.train.labels[indices[row]], pass.loss_scale());
  }

  const auto deliver = [&](std::size_t parameter, const auto& write) {
    const std::span<float> gradient = pass.gradient_as<float>(parameter);
    write(gradient);
    if (hook) hook(gradient);
    pass.ready(parameter);
  };
  for (std::size_t i = layers_.size(); i-- > 0;) {
    const Layer& layer = layers_[i];
    const Matrix delta{outputs_.data(), rows, layer.outputs};
    deliver(2 * i + 1, [&](std::span<float> bias) { sum_rows(outputs_, bias); });
    deliver(2 * i, [&](std::span<float> weight) {
      blas_.multiply(delta.transposed(), {layer.input.data(), rows, layer.inputs}, weight.data());
    });
    if (i == 0) break;
    scratch_.resize(rows * layer.inputs);
    blas_.multiply(delta, {layer.weight.data(), layer.outputs, layer.inputs}, scratch_.data());
    undo_relu(scratch_, layer.input);
    outputs_.swap(scratch_);
  }
  return tally;
}

std::vector<double> Mlp::mark(Indices indices) {
  forward(data_.test, indices);
  std::vector<double> marks;
  for (std::size_t row = 0; row < indices.size(); ++row) {
    const auto scores = std::span(outputs_).subspan(row * data_.classes, data_.classes);
    const auto guess = std::ranges::max_element(scores) - scores.begin();
    marks.push_back(guess == data_.test.labels[indices[row]] ? 1 : 0);
  }
  return marks;
}

std::vector<std::size_t> layer_widths(const Dataset& data, const std::vector<std::size_t>& hidden) {
  std::vector<std::size_t> widths = {data.train.features};
  for (const std::size_t width : hidden) widths.push_back(width);
  widths.push_back(data.classes);
  return widths;
}

std::size_t count_parameters(const std::vector<std::size_t>& widths) {
  std::size_t count = 0;
  for (std::size_t i = 1; i < widths.size(); ++i) count += (widths[i - 1] + 1) * widths[i];
  return count;
}

}  // namespace ringfold::cli
