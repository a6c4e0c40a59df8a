#include <sys/epoll.h>
#include <sys/uio.h>

#include <cerrno>
#include <fstream>

#include "base/errors.hpp"
#include "base/system.hpp"
#include "transports/shm/channel.hpp"
#include "transports/shm/handshake.hpp"
#include "transports/shm/shm.hpp"

namespace ringfold::detail {
namespace shm {
namespace {

// Far longer than a store takes to leave a core.
constexpr std::chrono::microseconds kStoreLag{3};

class Transport final : public transport::Transport {
 public:
  explicit Transport(const transport::Setup& setup)
      : setup_(setup),
        endpoint_{SlotPool(setup.rank, setup.size)},
        header_(endpoint_.pool.own_segment().header()),
        doorbells_(Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); })) {
    if (!doorbells_) fail_system("epoll_create1");
    fill_random(std::as_writable_bytes(std::span(&proof_, 1)));
    header_.proof = proof_;
    header_.proof_address = reinterpret_cast<std::uintptr_t>(&proof_);
    // Until connect() knows better. The store also publishes the fields above.
    header_.lacks_segments.store(1);
  }

  std::string address() const override { return listener_.name; }

  std::vector<transport::Connection> connect(std::span<const transport::Peer> peers,
                                             Deadline deadline) override {
    std::vector<transport::Connection> connections(peers.size());
    endpoint_.peers = peers.size();
    const std::vector<std::string> failures =
        greet_peers(setup_, listener_, endpoint_.pool.own_segment().memory(), peers, deadline,
                    [&](Greeted greeted) {
                      const std::size_t index = greeted.index;
                      connections[index].link = &add_link(peers[index].rank, std::move(greeted));
                    });
    listener_.socket.reset();
    for (std::size_t i = 0; i < peers.size(); ++i) connections[i].failure = failures[i];
    header_.lacks_segments.store(links_.size() == peers.size() ? 0 : 1);
    return connections;
  }

  std::byte* allocate(std::size_t bytes) override { return endpoint_.heap.allocate(bytes); }

  void deallocate(std::byte* memory, std::size_t /*bytes*/) noexcept override {
    endpoint_.heap.deallocate(memory);
  }

  bool progress() override {
    bool moved = false;
    for (Channel* lender : endpoint_.lenders) moved |= lender->restage_refused_loan();
    return moved;
  }

  int descriptor() const override { return doorbells_.get(); }

  bool arm() override {
    header_.asleep.store(1);
    // A sender does not fence between its message and its look at the flag. If it saw the flag
    // down, its message is visible by the end of this pause, and the engine's last try finds it.
    // Were it ever later still, the sleep's timeout would.
    for (const Deadline end = Clock::now() + kStoreLag; Clock::now() < end;) {
    }
    return !progress();
  }

  void disarm() override {
    header_.asleep.store(0, std::memory_order_relaxed);
    std::array<epoll_event, 64> events{};
    int count = 0;
    do {
      count = epoll_wait(doorbells_.get(), events.data(), events.size(), 0);
      for (int i = 0; i < count; ++i) {
        auto* link = static_cast<Link*>(events[i].data.ptr);
        if (!link->answer_doorbell()) {
          epoll_ctl(doorbells_.get(), EPOLL_CTL_DEL, link->socket().get(), nullptr);
        }
      }
    } while (count == static_cast<int>(events.size()));
  }

 private:
  Link& add_link(int peer, Greeted greeted) {
    Segment& segment = endpoint_.pool.attach(peer, std::move(greeted.memory));
    auto link = std::make_unique<Link>(endpoint_, peer, segment, std::move(greeted.socket),
                                       greeted.process);
    epoll_event event{.events = EPOLLIN, .data = {.ptr = link.get()}};
    if (epoll_ctl(doorbells_.get(), EPOLL_CTL_ADD, link->socket().get(), &event) != 0) {
      fail_system("epoll_ctl");
    }
    return *links_.emplace_back(std::move(link));
  }

  transport::Setup setup_;
  Endpoint endpoint_;
  SegmentHeader& header_;
  Descriptor doorbells_;
  Listener listener_;
  std::uint64_t proof_ = 0;
  std::vector<std::unique_ptr<Link>> links_;
};

}  // namespace
}  // namespace shm

std::unique_ptr<transport::Transport> make_shm_transport(const transport::Setup& setup) {
  return std::make_unique<shm::Transport>(setup);
}

std::string single_copy_obstacle() {
  char from = 1;
  char to = 0;
  const iovec there{&from, 1};
  const iovec here{&to, 1};
  if (process_vm_readv(getpid(), &here, 1, &there, 1, 0) != 1) {
    return fmt::format("the kernel refuses process_vm_readv: {}", describe_errno(errno));
  }
  int scope = 0;
  std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> scope;
  if (scope == 3 || (scope > 0 && geteuid() != 0)) {
    return fmt::format("kernel.yama.ptrace_scope is {}, so only threads can use it", scope);
  }
  return {};
}

}  // namespace ringfold::detail
