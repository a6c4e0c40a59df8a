#include "bench/workspace.hpp"

namespace ringfold::cli {
namespace {

Buffer slice(void* data, DataType type, std::size_t first, std::size_t count) {
  return {static_cast<std::byte*>(data) + first * size_of(type), count, type};
}

Buffer part(const Buffer& buffer, const Stretch& stretch) {
  return slice(buffer.data, buffer.type, stretch.first, stretch.count);
}

}  // namespace

Workspace::Workspace(const Context& context, Device& device, std::uint64_t bytes)
    : world_(context.world()),
      device_(device),
      input_(device.allocate(context, bytes)),
      output_(device.allocate(context, bytes)) {}

Buffer Workspace::input(const Problem& problem, bool in_place, View view) const {
  const Side& side = problem.layout.input;
  return slice((in_place ? output_ : input_).*view, problem.type,
               in_place ? side.in_place_first : 0, side.count());
}

Buffer Workspace::output(const Problem& problem, bool in_place, View view) const {
  const Side& side = problem.layout.output;
  return slice(output_.*view, problem.type, in_place ? side.in_place_first : 0, side.count());
}

Call Workspace::call(const Problem& problem, bool in_place, std::string_view algorithm) const {
  return {input(problem, in_place, &Memory::data),
          output(problem, in_place, &Memory::data),
          problem.op,
          problem.root,
          problem.layout.counts,
          {.algorithm = algorithm, .stream = device_.stream()}};
}

void Workspace::fill_for_timing(const Problem& problem) {
  // Filling the output too keeps its page faults out of the timing.
  problem.reference.fill({input_.mirror, problem.total, problem.type}, 0);
  problem.reference.fill_steady({output_.mirror, problem.total, problem.type});
  for (const Memory memory : {input_, output_}) device_.upload(memory, problem.bytes());
}

std::uint64_t Workspace::check(const Problem& problem, bool in_place, std::uint64_t seed,
                               const std::function<void()>& run) {
  const Reference& reference = problem.reference;
  const Layout& layout = problem.layout;
  const Buffer from = input(problem, in_place, &Memory::mirror);
  const Buffer to = output(problem, in_place, &Memory::mirror);
  for (const Stretch& one : layout.output.stretches)
    reference.poison(part(to, one), seed, one.stream);
  for (const Stretch& one : layout.input.stretches)
    reference.fill(part(from, one), seed, one.stream);

  for (const Memory memory : {input_, output_}) device_.upload(memory, problem.bytes());
  run();
  for (const Memory memory : {input_, output_}) device_.download(memory, problem.bytes());

  std::uint64_t wrong = 0;
  for (const Stretch& one : layout.output.stretches) {
    wrong += reference.count_wrong(part(to, one), seed, one.stream);
  }
  for (const Stretch& one : layout.input.stretches) {
    const std::size_t first = layout.input.in_place_first + one.first;
    const std::size_t output_first = layout.output.in_place_first;
    const bool is_output = in_place && first >= output_first && first < output_first + to.count;
    if (!is_output) wrong += reference.count_changed(part(from, one), seed, one.stream);
  }
  return wrong;
}

}  // namespace ringfold::cli
