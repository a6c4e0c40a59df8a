#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ringfold/context.hpp"
#include "ringfold/error.hpp"

namespace ringfold::train::detail {

// Something that all ranks should agree on.
struct Fact {
  std::string name;
  std::string value;
};

// A group, and the ways in which its ranks reach one verdict. All calls are collective.
class Team {
 public:
  Team(const Context& context, Communicator ranks);

  bool is_root() const { return rank == 0; }

  // Runs `work` on every rank. If it throws on any, all throw what the lowest such rank did, after
  // that rank's number unless all failed. An exception that is no Error stays as it is on its rank.
  void on_each(const std::function<void()>& work);
  // The same for rank 0 alone, whose number is not added.
  void on_root(const std::function<void()>& work);

  // A mismatch that names the first rank and fact that differ from rank 0's, if any do.
  std::optional<Error> first_difference(const std::vector<Fact>& facts);
  void require_alike(const std::vector<Fact>& facts);

  // Not collective. In a handler: aborts the group with the exception's message, so that no rank
  // waits, unless on_each() or on_root() has thrown it on all ranks.
  void abort_unless_settled();

  // All get the root's.
  void share(std::string& text, int root = 0);
  void share(std::vector<Fact>& facts);

  Communicator group;
  const int rank;
  const int size;
  // By which messages name this rank.
  const int world_rank;

 private:
  void settle(const std::function<void()>& work, bool blames);

  // The last that settle() threw.
  std::exception_ptr settled_;
};

}  // namespace ringfold::train::detail
