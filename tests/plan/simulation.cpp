#include "tests/plan/simulation.hpp"

#include <deque>
#include <map>
#include <optional>
#include <tuple>

namespace ringfold::test {
namespace {

using namespace detail;
using Number = std::uint64_t;

constexpr int kSlices = 3;

Number datum(int rank, int block, int slice) {
  Number mixed = ((rank * Number{1000} + block) * kSlices + slice + 1) * 0x9e3779b97f4a7c15;
  mixed ^= mixed >> 29;
  return mixed * mixed + mixed;
}

// Stands for the division: it does not distribute over a sum.
Number divided(Number sum) { return sum * 5 + 1; }

class Simulation {
 public:
  Simulation(const Plans& plans, bool in_place, std::mt19937& random)
      : claim_(plans.claim), in_place_(in_place), random_(random) {
    const bool same_lengths = claim_.collective == Collective::all_to_all;
    for (int block = 0; block < plans.of[0].blocks; ++block) {
      lengths_.push_back(same_lengths ? kSlices : 1 + static_cast<int>(random() % kSlices));
    }
    for (int rank = 0; rank < claim_.ranks; ++rank) {
      for (const Lane& lane : plans.of[rank].lanes) runners_.push_back({rank, &lane});
    }
  }

  bool finishes() {
    const auto done = [](const Runner& runner) { return runner.slice == kSlices; };
    do {
      // Seldom, so that some lanes get far ahead.
      if (random_() % 4 == 0) std::shuffle(runners_.begin(), runners_.end(), random_);
    } while (std::any_of(runners_.begin(), runners_.end(),
                         [&](Runner& runner) { return !done(runner) && advance(runner); }));
    return std::all_of(runners_.begin(), runners_.end(), done);
  }

  bool outputs_are_right() {
    for (int rank = 0; rank < claim_.ranks; ++rank) {
      for (int block = 0; block < std::ssize(lengths_); ++block) {
        for (int slice = 0; slice < lengths_[block]; ++slice) {
          const auto wanted = expected(rank, block, slice);
          if (wanted && cell(rank, Place::output, block, slice) != *wanted) return false;
        }
      }
    }
    return true;
  }

 private:
  struct Runner {
    int rank;
    const Lane* lane;
    std::size_t step = 0;
    int slice = 0;
    std::map<int, Number> scratch;
  };

  struct Piece {
    Number copy;
    // If lent: where it lies, and what lay there when it was sent.
    const Number* lent;
    Number lay;
  };

  Number scale() const { return reduces(claim_.collective) ? 3 : 1; }

  std::optional<Number> expected(int rank, int block, int slice) const {
    Number sum = 0;
    for (int from = 0; from < claim_.ranks; ++from) sum += scale() * datum(from, block, slice);
    const auto only_if = [](bool has, Number value) {
      return has ? std::optional(value) : std::nullopt;
    };
    switch (claim_.collective) {
      case Collective::all_reduce: return divided(sum);
      case Collective::reduce_scatter: return only_if(block == rank, divided(sum));
      case Collective::reduce: return only_if(rank == claim_.root, divided(sum));
      case Collective::all_gather: return datum(block, block, slice);
      case Collective::gather: return only_if(rank == claim_.root, datum(block, block, slice));
      case Collective::broadcast: return datum(claim_.root, block, slice);
      case Collective::scatter: return only_if(block == rank, datum(claim_.root, block, slice));
      case Collective::all_to_all: return datum(block, rank, slice);
      default: return std::nullopt;
    }
  }

  Number& cell(int rank, Place place, int block, int slice) {
    if (in_place_) place = Place::input;
    const Number at_first = place == Place::input ? datum(rank, block, slice) : 0;
    return memory_.try_emplace({rank, place, block, slice}, at_first).first->second;
  }

  bool advance(Runner& runner) {
    const Step& step = runner.lane->steps[runner.step];
    std::vector<int> blocks = step.blocks;
    std::erase_if(blocks, [&](int block) { return runner.slice >= lengths_[block]; });
    if (!blocks.empty() && !try_step(runner, step, blocks)) return false;
    if (++runner.step == runner.lane->steps.size()) {
      runner.step = 0;
      ++runner.slice;
    }
    return true;
  }

  bool try_step(Runner& runner, const Step& step, const std::vector<int>& blocks) {
    const auto from = [&](const Operand& peer) -> auto& {
      return channels_[{peer.index, runner.rank, runner.lane->channel}];
    };
    const auto to = [&](const Operand& peer) -> auto& {
      return channels_[{runner.rank, peer.index, runner.lane->channel}];
    };
    for (const Operand& source : step.sources) {
      if (source.place == Place::peer && from(source).empty()) return false;
    }
    for (const Operand& destination : step.destinations) {
      if (destination.place == Place::peer && to(destination).size() == kPlanDepth) return false;
    }

    const bool lends = step.lending >= (in_place_ ? Lending::always : Lending::out_of_place);
    std::vector<Piece> message;
    for (const int block : blocks) {
      Number* resting = nullptr;
      const auto rest_at = [&](Place place) -> Number& {
        resting = place == Place::scratch ? &runner.scratch[block]
                                          : &cell(runner.rank, place, block, runner.slice);
        return *resting;
      };
      Number result = 0;
      for (const Operand& source : step.sources) {
        if (source.place == Place::peer) {
          const Piece& piece = from(source).front().at(message.size());
          const bool spoiled = piece.lent != nullptr && *piece.lent != piece.lay;
          result += spoiled ? *piece.lent : piece.copy;
        } else {
          result += rest_at(source.place) * (source.place == Place::input ? scale() : 1);
        }
      }
      if (step.completes) result = divided(result);
      for (const Operand& destination : step.destinations) {
        if (destination.place != Place::peer) rest_at(destination.place) = result;
      }
      message.push_back({result, lends ? resting : nullptr, resting != nullptr ? *resting : 0});
    }
    for (const Operand& source : step.sources) {
      if (source.place == Place::peer) from(source).pop_front();
    }
    for (const Operand& destination : step.destinations) {
      if (destination.place == Place::peer) to(destination).push_back(message);
    }
    return true;
  }

  Proposition claim_;
  bool in_place_;
  std::mt19937& random_;
  std::vector<int> lengths_;
  std::vector<Runner> runners_;
  std::map<std::tuple<int, Place, int, int>, Number> memory_;
  std::map<std::tuple<int, int, int>, std::deque<std::vector<Piece>>> channels_;
};

}  // namespace

bool runs_right(const Plans& plans, bool in_place, std::mt19937& random) {
  Simulation simulation(plans, in_place, random);
  return simulation.finishes() && simulation.outputs_are_right();
}

}  // namespace ringfold::test
