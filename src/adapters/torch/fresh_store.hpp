#pragma once

#include <map>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "ringfold/startup.hpp"

namespace ringfold::pytorch {

// PyTorch's store, under a prefix that no earlier start has used.
//
// A store outlives groups, and under torchrun even restarts, whose count differs from node to node.
// So each rank asks for the prefix with a random word, and rank 0 answers under that word. It never
// waits, which leaves deadlines and blame to the library.
class FreshStore final : public Store {
 public:
  FreshStore(c10d::Store& store, int rank, int size);

  void set(std::string_view key, std::string_view value) override;
  std::optional<std::string> get(std::string_view key) override;

 private:
  std::optional<std::string> find(const std::string& key);
  bool learn_prefix();
  void answer_peers();

  c10d::Store& store_;
  const int rank_;
  const std::string word_;
  std::optional<std::string> prefix_;
  // What was set before the prefix was known.
  std::map<std::string, std::string, std::less<>> held_;
  // On rank 0: the last word of each rank that has yet to use the prefix.
  std::map<int, std::string> asking_;
  // It throws only once, so that the other ranks can still be told.
  bool was_interrupted_ = false;
};

}  // namespace ringfold::pytorch
