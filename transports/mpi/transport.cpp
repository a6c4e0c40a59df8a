#include "transports/mpi/transport.hpp"

#include <algorithm>
#include <utility>

#include "base/wire.hpp"
#include "bootstrap/patience.hpp"
#include "transports/mpi/link.hpp"

namespace ringfold::detail::mpi {
namespace {

class Transport final : public transport::Transport {
 public:
  Transport(std::shared_ptr<Post> post, const transport::Setup& setup)
      : post_(std::move(post)), job_id_(setup.job_id), links_(post_->size()) {}

  ~Transport() override { post_->say_farewell(); }

  std::string address() const override { return address_of(post_->rank()); }

  std::vector<transport::Connection> connect(std::span<const transport::Peer> peers,
                                             Deadline deadline) override {
    std::vector<int> linked;
    std::vector<const Link*> unproved;
    for (const transport::Peer& peer : peers) {
      if (peer.address != address_of(peer.rank)) continue;
      auto& link = links_.at(peer.rank) = std::make_unique<Link>(*post_, peer.rank, with_closures_);
      linked.push_back(peer.rank);
      if (!peer.prove) continue;
      link->greet();
      unproved.push_back(link.get());
    }
    post_->owe_farewell(std::move(linked));

    for (const Patience patience(kNoTimeout);; patience.pause()) {
      catch_up();
      std::erase_if(unproved, [](const Link* link) { return link->is_proved(); });
      if (unproved.empty() || Clock::now() >= deadline) break;
    }

    std::vector<transport::Connection> outcomes;
    for (const transport::Peer& peer : peers) {
      Link* link = links_[peer.rank].get();
      if (link == nullptr) {
        outcomes.push_back({nullptr, "its address is not of this job"});
      } else if (peer.prove && !link->is_proved()) {
        outcomes.push_back({nullptr, "it did not answer through MPI in time"});
      } else {
        outcomes.push_back({link});
      }
    }
    return outcomes;
  }

  bool progress() override {
    for (Link* link : std::exchange(with_closures_, {})) link->send_closures();
    const bool moved = post_->progress(Topic::frames, arrived_);
    for (Letter& letter : arrived_) {
      if (links_[letter.peer]) links_[letter.peer]->accept(std::move(letter.contents));
    }
    arrived_.clear();
    return moved;
  }

  int descriptor() const override { return -1; }
  bool arm() override { return !progress(); }
  void disarm() override { catch_up(); }

  bool works_in_background() const override { return post_->serves_all_threads(); }

 private:
  std::string address_of(int rank) const { return WireWriter().value(job_id_).value(rank).bytes(); }

  // MPI may find a message in one probe and show it only in the next.
  void catch_up() {
    constexpr int kMostRounds = 64;
    for (int round = 0, idle = 0; round < kMostRounds && idle < 2; ++round) {
      idle = progress() ? 0 : idle + 1;
    }
  }

  std::shared_ptr<Post> post_;
  decltype(transport::Setup::job_id) job_id_;
  // By rank.
  std::vector<std::unique_ptr<Link>> links_;
  std::vector<Link*> with_closures_;
  std::vector<Letter> arrived_;
};

}  // namespace

std::unique_ptr<transport::Transport> make_transport(std::shared_ptr<Post> post,
                                                     const transport::Setup& setup) {
  return std::make_unique<Transport>(std::move(post), setup);
}

}  // namespace ringfold::detail::mpi
