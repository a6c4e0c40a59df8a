#include "engine/program.hpp"

#include <algorithm>
#include <set>

namespace ringfold::detail {

Program::Program(const Plan& plan, std::size_t slice_size,
                 const std::function<Port(int rank, int channel)>& open)
    : slice_bytes(slice_size), bounds(plan.blocks + 1) {
  std::set<transport::Channel*> sent_on;
  for (const detail::Lane& planned_lane : plan.lanes) {
    Lane& lane = lanes.emplace_back();
    for (const detail::Step& planned : planned_lane.steps) {
      Step& step = lane.steps.emplace_back(Step{
          .block = planned.block, .completes = planned.completes, .lendable = planned.lendable});
      for (const Operand& source : planned.sources) {
        const bool remote = source.place == Place::peer;
        step.sources.push_back(
            {source.place, remote ? open(source.index, planned_lane.channel) : Port{}});
      }
      for (const Operand& destination : planned.destinations) {
        if (destination.place != Place::peer) {
          step.writes_output = true;
          continue;
        }
        const Port& port = step.sends.emplace_back(open(destination.index, planned_lane.channel));
        if (sent_on.insert(port.channel).second) outlets.push_back(port);
      }
      lane.operands.resize(std::max(lane.operands.size(), step.sources.size()));
    }
  }
}

}  // namespace ringfold::detail
