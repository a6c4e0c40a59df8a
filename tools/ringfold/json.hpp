// Every JSON document that the commands write. Scripts rely on the keys: add, but never rename.
#pragma once

#include <string>

#include "bench/sweep.hpp"
#include "plan_prediction.hpp"
#include "ringfold/info.hpp"
#include "train/results.hpp"
#include "verify_result.hpp"

namespace ringfold::cli {

std::string to_json(const Info& info);
std::string to_json(const VerifyResult& result);
std::string to_json(const Prediction& prediction);
std::string to_json(const SweepResult& result);
std::string to_json(const TrainResult& result);
std::string to_json(const CheckResults& results);
std::string to_json(const ScaleResult& result);

}  // namespace ringfold::cli
