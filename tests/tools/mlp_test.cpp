// The model of the training commands, and its BLAS.

#include <cmath>
#include <numeric>
#include <thread>

#include "train/mlp.hpp"
#include "training_data.hpp"

using namespace ringfold;
using namespace ringfold::cli;
using namespace ringfold::test;

namespace {

// Keeps the gradients of one pass.
class RecordedPass final : public train::Pass {
 public:
  explicit RecordedPass(const train::Model& model) {
    for (const train::Parameter& parameter : model.parameters)
      gradients.emplace_back(parameter.values.count, NAN);
  }
  std::span<const std::uint64_t> examples() const override { return kIndices; }
  int index() const override { return 0; }
  float loss_scale() const override { return 4; }
  Buffer gradient(std::size_t parameter) override { return gradients[parameter]; }
  void ready(std::size_t /*parameter*/) override {}
  void unused(std::size_t /*parameter*/) override {}

  std::vector<std::vector<float>> gradients;

 private:
  static constexpr std::uint64_t kIndices[] = {3, 1, 4, 15, 9};
};

}  // namespace

TEST_CASE("the model's gradients are the slopes of its loss") {
  const Synthetic files;
  const Dataset data = load_dataset(files.folder(), 1 << 20);
  const Blas blas(std::nullopt);
  Mlp mlp(blas, data, {7, 5}, test::seed());
  const train::Model model = mlp.model();
  RecordedPass pass(model);
  RecordedPass ignored(model);
  CHECK(mlp.backward(pass).weight == 5);
  for (std::size_t i = 0; i < model.parameters.size(); ++i) {
    const Buffer values = model.parameters[i].values;
    for (std::size_t j = 0; j < values.count; ++j) {
      float& value = static_cast<float*>(values.data)[j];
      const float original = value;
      const auto loss_at = [&](float offset) {
        value = original + offset;
        return mlp.backward(ignored).loss;
      };
      // A ReLU may bend on one side, and then the other side has the slope.
      const double slope = pass.gradients[i][j] / pass.loss_scale();
      const double above = (loss_at(1e-3F) - loss_at(0)) / 1e-3;
      const double below = (loss_at(-1e-3F) - loss_at(0)) / -1e-3;
      INFO(model.parameters[i].name << " " << j << ": " << slope << " " << above << " " << below);
      REQUIRE(std::min(std::abs(above - slope), std::abs(below - slope)) < 3e-3);
    }
  }
}

TEST_CASE("threads take turns in a serial OpenBLAS") {
  const Blas blas(SERIAL_BLAS);
  const auto multiply = [&](std::vector<float>* crowds) {
    for (float& crowd : *crowds) blas.multiply({}, {}, &crowd);
  };
  std::vector<float> own(20);
  std::vector<float> others(20);
  std::thread other(multiply, &others);
  multiply(&own);
  other.join();
  CHECK(own == std::vector<float>(20, 1));
  CHECK(others == own);
}
