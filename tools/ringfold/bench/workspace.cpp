#include "bench/workspace.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "failure.hpp"
#include "parse.hpp"

namespace ringfold::cli {
namespace {

std::shared_ptr<void> allocate(const Context& context, std::uint64_t bytes, bool from_allocator) {
  if (from_allocator) {
    const auto owner = std::make_shared<Allocation>(context.allocate(bytes));
    return {owner, owner->data()};
  }
  constexpr std::size_t kPage = 4096;
  std::shared_ptr<void> memory(std::aligned_alloc(kPage, (bytes / kPage + 1) * kPage), &std::free);
  if (!memory) {
    throw Failure(fmt::format("cannot allocate {}; lower --maxbytes",
                              format_size(static_cast<double>(bytes))));
  }
  return memory;
}

Buffer slice(void* data, DataType type, std::size_t first, std::size_t count) {
  return {static_cast<std::byte*>(data) + first * size_of(type), count, type};
}

Buffer part(const Buffer& buffer, const Stretch& stretch) {
  return slice(buffer.data, buffer.type, stretch.first, stretch.count);
}

}  // namespace

Workspace::Workspace(const Context& context, std::uint64_t bytes, bool from_allocator)
    : world_(context.world()),
      input_(allocate(context, bytes, from_allocator)),
      output_(allocate(context, bytes, from_allocator)) {}

Buffer Workspace::input(const Problem& problem, bool in_place) const {
  const Side& side = problem.layout.input;
  return slice((in_place ? output_ : input_).get(), problem.type,
               in_place ? side.in_place_first : 0, side.count());
}

Buffer Workspace::output(const Problem& problem, bool in_place) const {
  const Side& side = problem.layout.output;
  return slice(output_.get(), problem.type, in_place ? side.in_place_first : 0, side.count());
}

Call Workspace::call(const Problem& problem, bool in_place, std::string_view algorithm) const {
  return {input(problem, in_place),
          output(problem, in_place),
          problem.op,
          problem.root,
          problem.layout.counts,
          {algorithm}};
}

void Workspace::fill_for_timing(const Problem& problem, std::size_t total) {
  // Filling the output too keeps its page faults out of the timing.
  problem.reference.fill({input_.get(), total, problem.type}, 0);
  problem.reference.fill_steady({output_.get(), total, problem.type});
}

std::uint64_t Workspace::check(const Problem& problem, bool in_place, std::string_view algorithm,
                               std::uint64_t seed) {
  const Reference& reference = problem.reference;
  const Layout& layout = problem.layout;
  const Buffer from = input(problem, in_place);
  const Buffer to = output(problem, in_place);
  for (const Stretch& one : layout.output.stretches)
    reference.poison(part(to, one), seed, one.stream);
  for (const Stretch& one : layout.input.stretches)
    reference.fill(part(from, one), seed, one.stream);

  problem.collective.call(world_, call(problem, in_place, algorithm));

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
