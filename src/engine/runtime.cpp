#include "engine/runtime.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "bootstrap/exchange.hpp"
#include "engine/group.hpp"

namespace ringfold::detail {
namespace {

std::unique_ptr<Trace> open_trace(Exchange& exchange, const Settings& settings, const Log& log) {
  try {
    if (settings.trace.empty()) return nullptr;
    return std::make_unique<Trace>(settings.trace, exchange.rank(), log);
  } catch (...) {
    exchange.abandon(current_error());
    throw;
  }
}

}  // namespace

Runtime::Runtime(Exchange& exchange, Settings chosen)
    : settings(std::move(chosen)),
      log(settings.log_level, exchange.rank()),
      trace(open_trace(exchange, settings, log)),
      mesh(connect_mesh(exchange, settings)),
      allocator(mesh, settings.single_copy != SingleCopy::off),
      health(mesh, [this](GroupId asked) { return testify(asked); }),
      driver(mesh, health, settings) {}

Answer Runtime::testify(GroupId asked) const {
  Answer answer{.group = asked};
  for (Group* group : groups) group->testify(answer);
  // Only the first few are sent.
  std::stable_partition(answer.waits.begin(), answer.waits.end(),
                        [&](const WaitReport& wait) { return wait.blocks || wait.group == asked; });
  return answer;
}

std::vector<std::string> Runtime::recent_calls() const {
  std::vector<FlightRecorder::Line> lines;
  for (const Group* group : groups) group->roster().recorder.list(lines);
  std::stable_sort(lines.begin(), lines.end(),
                   [](const auto& a, const auto& b) { return a.moment < b.moment; });
  std::vector<std::string> texts;
  texts.reserve(lines.size());
  for (FlightRecorder::Line& line : lines) texts.push_back(std::move(line.text));
  return texts;
}

}  // namespace ringfold::detail
