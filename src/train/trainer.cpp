#include "ringfold/train/trainer.hpp"

#include "checkpoint.hpp"
#include "crc64.hpp"
#include "errors.hpp"
#include "regroup.hpp"
#include "replica.hpp"
#include "validation.hpp"

namespace ringfold::train {

class [[gnu::visibility("hidden")]] Trainer::Impl : public detail::Replica {
 public:
  using Replica::Replica;
};

void Pass::require_type(const Buffer& gradient, DataType type) {
  if (gradient.type == type) return;
  detail::fail(ErrorCode::invalid_argument, "the gradients are {}, not {}",
               to_string(gradient.type), to_string(type));
}

Trainer::Trainer(const Context& context, Communicator group, Model model,
                 const TrainerOptions& options) {
  detail::Team team(context, std::move(group));
  detail::validate(team, model, options);
  team.on_each([&] { impl_ = std::make_unique<Impl>(context, team, std::move(model), options); });
  impl_->start_from_root();
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

StepReport Trainer::step(Sampler& sampler, const Backward& backward) {
  return impl_->step(&sampler, 0, backward);
}

StepReport Trainer::step(int passes, const Backward& backward) {
  return impl_->step(nullptr, passes, backward);
}

void Trainer::save(const std::string& path, const Sampler* sampler, const Notes& notes) {
  detail::allocating([&] { detail::save_checkpoint(*impl_, path, sampler, notes); });
}

Notes Trainer::load(const std::string& path, Sampler* sampler) {
  return detail::allocating([&] { return detail::load_checkpoint(*impl_, path, sampler); });
}

std::optional<StepReport> Trainer::regroup(Communicator survivors, Sampler* sampler) {
  return detail::allocating([&] {
    detail::Team team(impl_->context, std::move(survivors));
    std::unique_ptr<Impl> next;
    team.on_each(
        [&] { next = std::make_unique<Impl>(impl_->context, team, impl_->model, impl_->options); });
    const std::optional<StepReport> missed = detail::hand_over(*impl_, *next, sampler);
    impl_ = std::move(next);
    return missed;
  });
}

std::string Trainer::find_drift() { return impl_->find_drift(); }

std::vector<float> Trainer::last_gradient() {
  return detail::allocating([&] { return impl_->last_gradient(); });
}

Traffic Trainer::traffic() { return impl_->meter.traffic(); }

std::uint64_t Trainer::updates() const noexcept { return impl_->updates; }

float Trainer::loss_scale() const noexcept { return impl_->scaler.scale; }

std::uint64_t Trainer::parameters_hash() const noexcept {
  detail::Crc64 crc;
  for (const Parameter& parameter : impl_->model.parameters) {
    crc.add_bytes(parameter.values.data, detail::bytes_of(parameter.values));
  }
  return crc.value();
}

Memory Trainer::memory() const noexcept { return impl_->memory(); }

}  // namespace ringfold::train
