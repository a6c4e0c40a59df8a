// `ringfold check`.

#include "training_data.hpp"

using namespace ringfold::test;
using nlohmann::json;

TEST_CASE("check passes the five checks in order") {
  const Synthetic data;
  const std::string way = GENERATE("--ranks 1", "--ranks 3", "--ranks 2 --reproducible");
  Shell shell(data.with("ringfold check $S --steps 3 --json out.json " + way));
  const json result = json_of(shell);
  CHECK(result.at("passed") == true);
  std::string names;
  for (const json& row : result.at("rows")) names += row.at("name").get<std::string>() + " ";
  CHECK(names == "gradients sampler units state performance ");
  CHECK(result.at("rows").back().at("figures").at("examples_per_second") > 0);
}

TEST_CASE("check catches each planted fault", "[unsanitized]") {
  const auto [fault, check] = GENERATE(table<std::string, int>({{"padding", 1},
                                                                {"no_reshuffle", 1},
                                                                {"mean_of_means", 2},
                                                                {"sum_for_average", 0},
                                                                {"drifting_buffer", 3}}));
  INFO(fault);
  const Synthetic data(600);
  Shell shell(data.with("ringfold check $S --ranks 2 --steps 3 --json out.json --plant " + fault));
  const json result = json_of(shell, 1);
  CHECK(result.at("passed") == false);
  const json& row = result.at("rows").at(check);
  CHECK(row.at("passed") == false);
  CHECK_THAT(shell.err(), mentions(row.at("name")));
  CHECK(result.at("rows").at(check == 1 ? 3 : 1).at("passed") == true);
}
