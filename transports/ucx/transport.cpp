// The module's entry, and start-up.
#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "base/errors.hpp"
#include "base/fork.hpp"
#include "transports/ucx/hub.hpp"

namespace ringfold::detail::ucx {
namespace {

// While it is in use, UCX has a thread and an epoll set for the whole process. A child that is
// forked then lacks the one and shares the other with its parent.
class UseOfUcx {
 public:
  UseOfUcx() {
    const ForkLock lock;
    if (!since_) since_.emplace();
    if (since_->is_elsewhere()) {
      fail(ErrorCode::unsupported,
           "this process was forked while UCX was in use, so UCX cannot work in it: use tcp, or "
           "start the process with exec");
    }
    ++users_;
  }
  UseOfUcx(const UseOfUcx&) = delete;
  UseOfUcx& operator=(const UseOfUcx&) = delete;
  ~UseOfUcx() {
    const ForkLock lock;
    if (--users_ == 0) since_.reset();
  }

 private:
  static inline int users_ = 0;
  static inline constinit std::optional<Birthplace> since_;
};

// At start-up, a rank that has not been called by then calls itself, and so learns of a death.
constexpr std::chrono::milliseconds kCallPatience{300};

class UcxTransport final : public transport::Transport {
 public:
  explicit UcxTransport(const transport::Setup& setup) : hub_(setup) {
    const SocketAddress listener = hub_.lifelines().address();
    address_ = Address{listener.host(), listener.port(), hub_.lifelines().challenge(),
                       hub_.worker.address()}
                   .pack();
  }

  std::string address() const override { return address_; }

  std::vector<transport::Connection> connect(std::span<const transport::Peer> peers,
                                             Deadline deadline) override {
    const Hub::Turn turn(hub_);
    std::vector<transport::Connection> outcomes(peers.size());
    std::vector<UcxLink*> to_prove(peers.size());
    for (std::size_t i = 0; i < peers.size(); ++i) {
      try {
        UcxLink& link = hub_.add_link(peers[i].rank, Address::unpack(peers[i].address));
        outcomes[i].link = &link;
        if (peers[i].prove) to_prove[i] = &link;
        if (peers[i].prove && peers[i].rank < hub_.setup.rank) link.dial();
      } catch (const Error& error) {
        outcomes[i].failure = fmt::format("its address is garbled: {}", error.what());
      }
    }

    const auto decided = [](const UcxLink* link) {
      return link == nullptr || link->proved() || !link->gone().empty();
    };
    const auto all_decided = [&] { return std::ranges::all_of(to_prove, decided); };
    hub_.drive_until(all_decided, std::min(deadline, deadline_after(kCallPatience)));
    for (UcxLink* const link : to_prove) {
      if (link != nullptr) link->dial();
    }
    hub_.drive_until(all_decided, deadline);
    for (UcxLink* const link : to_prove) {
      if (link != nullptr && !link->heard()) link->give_up();
    }
    hub_.finish_endings();
    for (std::size_t i = 0; i < peers.size(); ++i) {
      if (to_prove[i] == nullptr || to_prove[i]->heard()) continue;
      outcomes[i] = {nullptr, fmt::format("it {}", to_prove[i]->gone())};
    }
    hub_.start_deputy();
    return outcomes;
  }

  bool progress() override { return hub_.progress(); }
  int descriptor() const override { return hub_.descriptor(); }
  bool arm() override { return hub_.arm(); }
  void disarm() override { hub_.disarm(); }

 private:
  UseOfUcx use_;
  Hub hub_;
  std::string address_;
};

std::unique_ptr<transport::Transport> make(const transport::Setup& setup) {
  return std::make_unique<UcxTransport>(setup);
}

}  // namespace
}  // namespace ringfold::detail::ucx

extern "C" RINGFOLD_API const ringfold::transport::Module ringfold_transport_module{
    .summary = "InfiniBand and RoCE through UCX", .make = ringfold::detail::ucx::make};
