// A machine as text, in the form that control.hpp gives.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "control.hpp"

namespace ringfold::test::sim {

struct Injection {
  std::string function;
  int nth;
  cudaError_t error;
};

struct Description {
  Machine machine;
  std::vector<Injection> injections;
};

// Both abort on a mistake.
Description parse_description(std::string_view text);
void check(const Machine& machine);

std::vector<std::string> split(std::string_view text, char separator);

}  // namespace ringfold::test::sim
