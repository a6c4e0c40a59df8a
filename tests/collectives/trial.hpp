// One collective call on one rank, beside a plain model of what it must leave in memory.
#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "ringfold/ringfold.hpp"

namespace ringfold::test {

using Random = std::mt19937_64;
using Bytes = std::vector<std::byte>;

enum class Kind {
  all_reduce,
  reduce,
  reduce_scatter,
  broadcast,
  all_gather,
  gather,
  scatter,
  all_to_all,
  barrier
};

struct Form {
  std::string_view collective;
  Kind kind;
  bool uneven = false;

  bool reduces() const { return kind <= Kind::reduce_scatter; }
  bool has_root() const {
    return kind == Kind::reduce || kind == Kind::broadcast || kind == Kind::gather ||
           kind == Kind::scatter;
  }
};

inline constexpr Form kForms[] = {
    {"all_reduce", Kind::all_reduce},         {"reduce", Kind::reduce},
    {"reduce_scatter", Kind::reduce_scatter}, {"reduce_scatter", Kind::reduce_scatter, true},
    {"broadcast", Kind::broadcast},           {"all_gather", Kind::all_gather},
    {"all_gather", Kind::all_gather, true},   {"gather", Kind::gather},
    {"gather", Kind::gather, true},           {"scatter", Kind::scatter},
    {"scatter", Kind::scatter, true},         {"all_to_all", Kind::all_to_all},
    {"all_to_all", Kind::all_to_all, true},   {"barrier", Kind::barrier}};

// What all ranks agree on. Values, and uneven counts, follow from the seed.
struct Spec {
  Form form;
  std::string algorithm = "auto";
  // Of the buffer or of a share. An uneven share has at most so many.
  std::size_t count = 0;
  DataType type = DataType::int32;
  std::uint32_t element_bytes = 4;
  Op op = Op::sum;
  int root = 0;
  std::uint64_t seed = 0;
  // Changes the values, and nothing else.
  std::uint64_t salt = 0;
};

Spec random_spec(const Form& form, int ranks, Random& random);

// What each rank chooses for itself.
struct Placing {
  bool in_place = false;
  std::size_t input_shift = 0;
  std::size_t output_shift = 0;
  // Whose allocator the memory is from; null for ordinary memory.
  const Context* input_from = nullptr;
  const Context* output_from = nullptr;
};

// With a context, each buffer is from its allocator half the time.
Placing random_placing(Random& random, const Context* context = nullptr);

class Trial {
 public:
  Trial(Spec spec, const Placing& placing, const Communicator& group);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  // Calls, and checks.
  CallReport run();
  Request start();
  // Throws unless the output is right and every other byte, guards included, is as it was.
  void check() const;

  // The call's memory, guards included, and the same call on a copy of it, which is not checked.
  std::array<std::span<std::byte>, 2> memory();
  CallReport call_on(const std::array<std::byte*, 2>& copy, const CallOptions& given);
  std::string describe() const;

 private:
  struct Block {
    void make(std::size_t bytes, std::size_t shift, const Context* from);

    Bytes ordinary;
    Allocation allocated;
    std::byte* start = nullptr;
    std::byte* data = nullptr;
    Bytes expected;
  };

  // Where a stretch of the output comes from: a rank's input, or the reduction of all.
  struct Stretch {
    int source;
    std::size_t first;
    std::size_t count;
  };

  std::size_t count_between(int sender, int receiver) const;
  std::vector<Stretch> cut();

  Spec spec_;
  Placing placing_;
  Communicator group_;
  int rank_;
  int ranks_;
  std::vector<std::size_t> input_counts_;
  std::vector<std::size_t> output_counts_;
  Block blocks_[2];
  ConstBuffer input_;
  Buffer output_;
  Reduction reduction_;
};

}  // namespace ringfold::test
