#include "transports/shm/link.hpp"

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>

#include "transports/shm/channel.hpp"

namespace ringfold::detail::shm {
namespace {

// Both ends have closed it, and the receiver's search looks only at `id` and `next`.
void wipe(Ring& ring) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  for (Cell& cell : ring.cells) cell.sequence.store(0, kRelaxed);
  ring.loans_revoked.store(0, kRelaxed);
  ring.sender_closed.store(0, kRelaxed);
  ring.restaged.store(0, kRelaxed);
  ring.released.store(kFirstCount, kRelaxed);
  ring.refused.store(0, kRelaxed);
}

}  // namespace

Link::Link(Endpoint& endpoint, int peer, Segment& segment, Descriptor socket, pid_t process)
    : endpoint_(endpoint),
      peer_(peer),
      segment_(segment),
      header_(segment.header()),
      socket_(std::move(socket)),
      process_(process),
      regions_(segment, endpoint.peers) {}

std::unique_ptr<transport::Channel> Link::open(transport::ChannelId id) {
  return std::make_unique<Channel>(*this, id);
}

void Link::ring_doorbell() const noexcept {
  if (header_.asleep.exchange(0) == 0) return;
  // A full socket will wake the peer as well, and a closed one has nobody to wake.
  const char bell = 0;
  while (::send(socket_.get(), &bell, 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno == EINTR) {
  }
}

bool Link::answer_doorbell() {
  for (;;) {
    char bell = 0;
    const ssize_t got = recv(socket_.get(), &bell, 1, MSG_DONTWAIT);
    if (got > 0 || (got < 0 && errno == EINTR)) continue;
    if (got < 0 && errno == EAGAIN) return true;
    if (gone_.empty()) gone_ = "exited or closed its context";
    return false;
  }
}

Ring& Link::make_outbound(transport::ChannelId id) {
  Segment& own = endpoint_.pool.own_segment();
  RingList& list = own.header().rings[peer_];
  sweep_retired();
  Ring* ring = nullptr;
  if (!reusable_.empty()) {
    ring = reusable_.back();
    reusable_.pop_back();
    wipe(*ring);
    ring->read_as.store(id, std::memory_order_relaxed);
    ring->id.store(id, std::memory_order_release);
  } else {
    // Room now, so that retiring cannot fail.
    retired_.reserve(std::bit_ceil(outbound_count_ + 1));
    reusable_.reserve(retired_.capacity());
    const Offset offset = endpoint_.pool.carve(sizeof(Ring));
    ++outbound_count_;
    ring = own.at<Ring>(offset);
    ring->id.store(id, std::memory_order_relaxed);
    ring->read_as.store(id, std::memory_order_relaxed);
    ring->released.store(kFirstCount, std::memory_order_relaxed);
    ring->next = list.first.load(std::memory_order_relaxed);
    list.first.store(offset, std::memory_order_release);
  }
  list.version.fetch_add(1, std::memory_order_release);
  return *ring;
}

void Link::retire_outbound(Ring& ring, std::uint64_t sent) noexcept {
  retired_.push_back({&ring, sent});
  sweep_retired();
}

// Once both ends have closed, the slots of messages that were never read can be used again.
void Link::sweep_retired() noexcept {
  std::erase_if(retired_, [this](const Retired& retired) {
    Ring& ring = *retired.ring;
    if (ring.read_as.load(std::memory_order_acquire) == ring.id.load()) return false;
    for (std::uint64_t unread = ring.released.load(); unread != retired.sent; ++unread) {
      const Cell& cell = ring.cells[unread % kRingCells];
      const bool shared = cell.carriage() == Carriage::shared_slot;
      const bool restaged = ring.restaged.load() == unread + 1;
      if (!shared && !restaged && cell.carriage() != Carriage::slot) continue;
      const SlotName name = restaged ? ring.restaged_slot : cell.slot;
      endpoint_.pool.let_go(endpoint_.pool.find(name, cell.bytes()), cell.bytes(), shared);
    }
    reusable_.push_back(&ring);
    return true;
  });
}

Ring* Link::find_inbound(transport::ChannelId id, std::uint64_t& version) const {
  const RingList& list = header_.rings[endpoint_.pool.rank()];
  const std::uint64_t latest = list.version.load(std::memory_order_acquire);
  if (std::exchange(version, latest) == latest) return nullptr;
  Offset offset = list.first.load(std::memory_order_acquire);
  while (Segment::holds(offset, sizeof(Ring))) {
    Ring* ring = segment_.at<Ring>(offset);
    if (ring->id.load(std::memory_order_acquire) == id) return ring;
    offset = ring->next;
  }
  return nullptr;
}

bool Link::read_loan(std::uint64_t address, std::byte* landing, std::size_t bytes) const {
  if (process_ <= 0) return false;
  std::uint64_t proof = 0;
  const iovec here[] = {{landing, bytes}, {&proof, sizeof proof}};
  const iovec there[] = {{reinterpret_cast<void*>(address), bytes},
                         {reinterpret_cast<void*>(header_.proof_address), sizeof proof}};
  const ssize_t got = process_vm_readv(process_, here, 2, there, 2, 0);
  return got == static_cast<ssize_t>(bytes + sizeof proof) && proof == header_.proof;
}

}  // namespace ringfold::detail::shm
