// `ringfold scale`.

#include <cmath>
#include <numeric>

#include "train/estimates.hpp"
#include "training_data.hpp"

using namespace ringfold;
using namespace ringfold::cli;
using namespace ringfold::test;
using nlohmann::json;

TEST_CASE("scale runs strong and weak scaling, and says if ranks outnumber cores",
          "[unsanitized]") {
  const Synthetic data;
  const std::string experiment = GENERATE("strong", "weak");
  Shell shell(
      data.with("CPU=$(taskset -cp $$ | grep -o '[0-9]*$'); taskset -c $CPU ringfold scale " +
                experiment + " $S --ranks 3 --steps 4 --runs 3 --json out.json --plot out.svg"));
  const json result = json_of(shell);
  CHECK(result.at("experiment") == experiment);
  CHECK_THAT(shell.file("out.svg"), mentions(">0</text>"));
  CHECK(result.at("ranks_outnumber_cores") == true);
  const json& rows = result.at("rows");
  REQUIRE(rows.size() == 3);
  for (int ranks = 1; ranks <= 3; ++ranks) {
    const json& row = rows[ranks - 1];
    const double speedup = row.at("examples_per_second").get<double>() /
                           rows[0].at("examples_per_second").get<double>();
    CHECK(row.at("ranks") == ranks);
    CHECK(row.at("batch") == (experiment == "weak" ? 50 * ranks : 50));
    CHECK(std::abs(row.at("efficiency").get<double>() * ranks / speedup - 1) < 1e-9);
  }
  for (const std::string& text : {shell.out(), shell.file("out.svg")})
    CHECK_THAT(
        text, mentions(experiment.substr(1) + " scaling") && mentions("2 or more ranks outnumber"));
}

TEST_CASE("scale times runs to a target, and gives no figure for one out of reach",
          "[unsanitized]") {
  const Synthetic data;
  const std::string command =
      "ringfold scale time $S --ranks 2 --runs 3 --reproducible --json out.json --plot out.svg";
  Shell shell(data.with(command));
  const json rows = json_of(shell).at("rows");
  REQUIRE(rows.size() == 2);
  CHECK(rows[0].at("steps") == rows[1].at("steps"));
  for (const json& row : rows) {
    CHECK(row.at("reached") == 3);
    CHECK(row.at("lowest_seconds") < row.at("seconds"));
    CHECK(row.at("seconds") < row.at("highest_seconds"));
  }
  Shell hopeless(data.with(command + " --epochs 1 --learning-rate 1e-9"));
  const json row = json_of(hopeless).at("rows").back();
  CHECK(row.at("reached") == 0);
  CHECK(row.at("seconds").is_null());
  CHECK_THAT(hopeless.file("out.svg"), !mentions("nan") && !mentions("inf"));
}

TEST_CASE("scale sets steps against batch size, beside the noise scale", "[unsanitized]") {
  const Synthetic data;
  Shell shell(data.with(
      "ringfold scale batch $S --ranks 2 --batches 128,2 --json out.json --plot out.svg"));
  const json result = json_of(shell);
  const json& rows = result.at("rows");
  REQUIRE(rows.size() == 2);
  CHECK(rows[0].at("steps") > rows[1].at("steps"));
  CHECK(rows[0].at("examples") < rows[1].at("examples"));
  CHECK(result.at("noise_scale") > 0);
  CHECK_THAT(shell.out(), !mentions("cosine decay"));
  CHECK_THAT(shell.file("out.svg"), mentions(">noise scale, "));
}

TEST_CASE("scale's estimates find what is known") {
  CHECK(trimmed_mean({5, INFINITY, 1, 3, 4}) == 4);
  CHECK(std::isinf(trimmed_mean({5, INFINITY, 1, INFINITY})));
  const Point curve[] = {{10, 550}, {100, 100}, {200, INFINITY}};
  CHECK(std::abs(fit_least_steps(curve, 100) - 50) < 1e-9);

  // One parameter, whose gradient for an example has mean 2 and variance 100.
  std::mt19937_64 random(test::seed());
  std::vector<GradientSums> steps(20000);
  for (GradientSums& step : steps) {
    double total = 0;
    for (const double count : {3, 8, 20}) {
      const double sum = std::normal_distribution(2 * count, 10 * std::sqrt(count))(random);
      total += sum;
      step = {step.examples + count, step.squared_examples + count * count,
              step.squared_norms + sum * sum, total * total};
    }
  }
  CHECK(std::abs(noise_scale(steps) / 25 - 1) < 0.1);
}
