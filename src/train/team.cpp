#include "team.hpp"

#include <algorithm>
#include <cstring>

#include "errors.hpp"

namespace ringfold::train::detail {
namespace {

void append(std::string& packed, const std::string& text) {
  const std::size_t size = text.size();
  packed.append(reinterpret_cast<const char*>(&size), sizeof size).append(text);
}

std::string take(std::string_view& packed) {
  std::size_t size = 0;
  std::memcpy(&size, packed.data(), sizeof size);
  std::string text(packed.substr(sizeof size, size));
  packed.remove_prefix(sizeof size + size);
  return text;
}

std::string current_message() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

}  // namespace

Team::Team(const Context& context, Communicator ranks)
    : group(std::move(ranks)),
      rank(group.rank()),
      size(group.size()),
      world_rank(context.world().rank()) {}

void Team::on_each(const std::function<void()>& work) { settle(work, true); }

void Team::on_root(const std::function<void()>& work) {
  settle(
      is_root() ? work : [] {}, false);
}

void Team::settle(const std::function<void()>& work, bool blames) {
  struct Verdict {
    // An ErrorCode, or 0.
    int code = 0;
    int world_rank = 0;
  } own{.world_rank = world_rank};
  std::string message;
  std::exception_ptr foreign;
  try {
    allocating(work);
  } catch (const Error& error) {
    own.code = static_cast<int>(error.code());
    message = error.what();
  } catch (...) {
    own.code = static_cast<int>(ErrorCode::aborted);
    message = current_message();
    foreign = std::current_exception();
  }

  std::vector<Verdict> all(size);
  group.all_gather(std::span(&own, 1), all);
  const auto failed = [](const Verdict& verdict) { return verdict.code != 0; };
  const auto first = std::ranges::find_if(all, failed);
  if (first == all.end()) return;
  share(message, static_cast<int>(first - all.begin()));
  const auto code = static_cast<ErrorCode>(first->code);
  const Error verdict =
      !blames || std::ranges::all_of(all, failed)
          ? Error(code, message)
          : Error(code, fmt::format("rank {} failed: {}", first->world_rank, message),
                  first->world_rank);
  settled_ = foreign ? foreign : std::make_exception_ptr(verdict);
  std::rethrow_exception(settled_);
}

void Team::abort_unless_settled() {
  if (std::current_exception() != settled_) group.abort(current_message());
}

std::optional<Error> Team::first_difference(const std::vector<Fact>& facts) {
  std::vector<Fact> roots = facts;
  roots.push_back({"", std::to_string(world_rank)});
  share(roots);
  const std::string root = roots.back().value;
  roots.pop_back();

  std::string difference;
  for (std::size_t i = 0; i < std::min(facts.size(), roots.size()) && difference.empty(); ++i) {
    if (facts[i].value == roots[i].value) continue;
    difference = fmt::format("rank {} differs from rank {} in {}: {} against {}", world_rank, root,
                             facts[i].name, facts[i].value, roots[i].value);
  }
  int first = difference.empty() ? size : rank;
  group.all_reduce(std::span(&first, 1), Op::min);
  if (first == size) return std::nullopt;
  share(difference, first);
  int culprit = world_rank;
  group.broadcast(std::span(&culprit, 1), first);
  return Error(ErrorCode::mismatch, difference, culprit);
}

void Team::require_alike(const std::vector<Fact>& facts) {
  if (const auto difference = first_difference(facts)) throw Error(*difference);
}

void Team::share(std::string& text, int root) {
  std::uint64_t length = text.size();
  group.broadcast(std::span(&length, 1), root);
  text.resize(length);
  group.broadcast(Buffer(text.data(), length, DataType::uint8), root);
}

void Team::share(std::vector<Fact>& facts) {
  std::string packed;
  for (const auto& [name, value] : facts) {
    append(packed, name);
    append(packed, value);
  }
  share(packed);
  facts.clear();
  for (std::string_view rest = packed; !rest.empty();) facts.push_back({take(rest), take(rest)});
}

}  // namespace ringfold::train::detail
