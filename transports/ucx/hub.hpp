// What the links of one transport share, and the loop that drives them.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/clock.hpp"
#include "base/descriptor.hpp"
#include "transports/ucx/deputy.hpp"
#include "transports/ucx/lifelines.hpp"
#include "transports/ucx/link.hpp"

namespace ringfold::detail::ucx {

class Hub final : private Lifelines::Owner {
 public:
  // The engine's hold on the hub and on all its links, for one call.
  class Turn {
   public:
    explicit Turn(Hub& hub) : hub_(hub) { hub.deputy_.lock(); }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    Hub& hub_;
  };

  explicit Hub(transport::Setup own_setup);
  ~Hub();

  UcxLink& add_link(int peer, Address address);
  // Once all links are added.
  void start_deputy();

  // As in Transport, which these implement. Each takes its own turn.
  bool progress();
  int descriptor() const { return epoll_.get(); }
  bool arm();
  void disarm();

  // The rest needs a turn.

  // Works and sleeps. Returns whether `done` came true by the deadline.
  bool drive_until(const std::function<bool()>& done, Deadline deadline);
  // Takes in what the peers of ending links have sent, and sees those links to their end.
  void finish_endings() noexcept;

  // A link does each only when it is not on that list.
  void note_busy(UcxLink& link) noexcept { busy_.push_back(&link); }
  void note_ending(UcxLink& link) noexcept { ending_.push_back(&link); }

  Lifelines& lifelines() { return lifelines_; }
  const Lifelines& lifelines() const { return lifelines_; }

  const transport::Setup setup;
  const Tags tags;
  Context context;
  // Outlives the worker, which may hold its buffers to the last.
  Staging staging;
  Worker worker;

 private:
  bool admits(int peer) const override;
  void on_greeted(int peer) override { links_[peer]->make_endpoint(); }
  void on_knock_answered(int peer) override { links_[peer]->note_running(); }
  void on_ended(int peer, std::string how, bool silent) override {
    links_[peer]->end_by_lifeline(std::move(how), silent);
  }

  void hear_lifelines();
  bool take_in();
  bool step(Claim claim);
  bool settle();
  Deputy::Next deputise();
  void ring_if_armed();

  Lifelines lifelines_;
  // Watches the worker, the lifelines and the bell.
  Descriptor epoll_;
  // Wakes the engine for what UCX's descriptor no longer shows.
  Descriptor bell_;
  bool armed_ = false;
  bool rung_ = false;
  unsigned rounds_ = 0;

  // By rank.
  std::vector<std::unique_ptr<UcxLink>> links_;
  std::vector<UcxLink*> busy_;
  std::vector<UcxLink*> ending_;
  Deputy deputy_;
};

}  // namespace ringfold::detail::ucx
