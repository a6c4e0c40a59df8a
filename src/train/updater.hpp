#pragma once

#include <vector>

#include "exchange.hpp"
#include "layout.hpp"
#include "meter.hpp"
#include "ringfold/train/model.hpp"
#include "ringfold/train/options.hpp"
#include "team.hpp"

namespace ringfold::train::detail {

// The optimizer. It holds state for this rank's piece of each parameter, which without sharding is
// the whole, and applies the exchange's results to the model.
class Updater {
 public:
  // What a kind of optimizer or a type of parameter does not need is empty.
  struct State {
    std::vector<float> momentum;
    std::vector<float> variance;
    std::vector<float> master;
  };

  Updater(const Context& context, Team& team, const Model& model, const Layout& layout,
          const TrainerOptions& options, const Exchange& exchange, Meter& meter);

  // Takes the master weights from the model.
  void adopt_parameters();

  // These two are collective with sharding. The first gives the norm of the exchange's results. The
  // second makes update `number`, counted from 1, with those results times `factor`.
  double measure_gradient();
  void update(double factor, double rate, std::uint64_t number);

  bool has_variance() const;
  State& state(std::size_t parameter) { return states_[parameter]; }
  std::size_t state_bytes() const;
  std::size_t staging_bytes() const { return staging_.size(); }

 private:
  Buffer piece_in_model(std::size_t parameter) const;
  Floats weights(std::size_t parameter);
  double decay_of(std::size_t parameter) const;
  void sum_over_owners(std::vector<double>& values);

  void update_with_momentum(double factor, double rate);
  void update_lamb(AdamStep step);
  void gather(const Bucket& bucket);

  Team& team_;
  const Model& model_;
  const Layout& layout_;
  const Optimizer& optimizer_;
  const bool sharded_;
  const Exchange& exchange_;
  Meter& meter_;
  std::vector<State> states_;
  std::vector<double> gradient_squares_;
  // One bucket's parameters, while they are gathered.
  Allocation staging_;
};

}  // namespace ringfold::train::detail
