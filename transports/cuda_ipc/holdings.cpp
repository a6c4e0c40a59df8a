#include "transports/cuda_ipc/holdings.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <optional>

#include "base/errors.hpp"
#include "base/system.hpp"
#include "cuda/runtime/runtime.hpp"

namespace ringfold::detail::device {
namespace {

enum class Stage { living, retired, closed };

bool has_hung_up(const Descriptor& socket) {
  pollfd event{socket.get(), POLLRDHUP, 0};
  return poll(&event, 1, 0) > 0;
}

}  // namespace

void Holdings::close() noexcept {
  occupant.reset();
  imported.clear();
  // Closing a socket would go unseen while a forked child has a copy of it.
  for (const Descriptor& socket : importers) shutdown(socket.get(), SHUT_WR);
}

void Holdings::free() noexcept {
  status = nullptr;
  owned.clear();
  importers.clear();
}

struct Tenancy::Entry {
  int device = 0;
  Identity group{};
  Holdings holdings;
  std::atomic<bool> pinned = false;
  Stage stage = Stage::living;
  // A thread is releasing it.
  bool claimed = false;
};

// All the holdings of one process. It is never destroyed, because groups may outlive static objects
// and the CUDA runtime; the driver takes back what is left at exit.
class Tenancy::Ledger {
 public:
  static Ledger& current() {
    // A forked child must not touch what its parent holds, so it starts a ledger of its own.
    static const int refusal = pthread_atfork(nullptr, nullptr, [] { instance_ = nullptr; });
    if (refusal != 0) throw std::bad_alloc();
    Ledger* known = instance_;
    if (known != nullptr) return *known;
    auto made = std::make_unique<Ledger>();
    fill_random(made->identity_);
    return instance_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
  }

  const Identity& identity() const { return identity_; }
  bool inherited() const { return this != instance_; }

  Entry& enter(int device, const Identity& group) {
    const std::lock_guard door(door_);
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_.emplace_back();
    entry.device = device;
    entry.group = group;
    ++living_;
    return entry;
  }

  void retire(Entry& entry) noexcept {
    const std::lock_guard door(door_);
    {
      const std::lock_guard lock(mutex_);
      entry.stage = Stage::retired;
    }
    if (--living_ == 0) release(std::nullopt);
  }

  // On one device, or on all.
  void release(std::optional<int> device) noexcept {
    std::unique_lock lock(mutex_);
    for (const Stage stage : {Stage::retired, Stage::closed}) {
      for (auto entry = entries_.begin(); entry != entries_.end();) {
        const bool due = entry->stage == stage && !entry->claimed &&
                         entry->device == device.value_or(entry->device) &&
                         (stage == Stage::retired ? !entry->pinned : all_closed(*entry));
        const bool done = due && take_step(*entry, lock);
        if (done) entry->stage = Stage::closed;
        entry = done && stage == Stage::closed ? entries_.erase(entry) : std::next(entry);
      }
    }
  }

 private:
  // Ranks that are threads of this process have the entry's memory by pointer.
  bool all_closed(const Entry& entry) const {
    const auto still_open = [&](const Entry& other) {
      return other.group == entry.group && other.stage != Stage::closed;
    };
    return std::ranges::none_of(entries_, still_open) &&
           std::ranges::all_of(entry.holdings.importers, has_hung_up);
  }

  // Lets go of the lock meanwhile, so that other threads need not wait for the device too.
  static bool take_step(Entry& entry, std::unique_lock<std::mutex>& lock) noexcept {
    const Stage stage = entry.stage;
    Holdings& holdings = entry.holdings;
    bool done = false;
    entry.claimed = true;
    lock.unlock();
    try {
      const OnDevice on(entry.device);
      const BesideCaptures beside;
      if (stage == Stage::closed) {
        holdings.free();
        done = true;
      } else if (!holdings.occupant || holdings.occupant->drained()) {
        holdings.close();
        done = true;
      }
    } catch (const std::exception&) {
      // The device cannot be chosen, as at exit. The entry stays for another try.
    }
    lock.lock();
    entry.claimed = false;
    return done;
  }

  static inline std::atomic<Ledger*> instance_ = nullptr;

  Identity identity_{};
  // Guards living_, and keeps new groups out while the last one to leave releases everything.
  std::mutex door_;
  int living_ = 0;
  // Guards the list, and each entry's stage and claim.
  std::mutex mutex_;
  std::list<Entry> entries_;
};

Identity process_identity() { return Tenancy::Ledger::current().identity(); }

Tenancy::Tenancy(int device, const Identity& group)
    : ledger_(Ledger::current()), entry_(ledger_.enter(device, group)) {
  try {
    entry_.pinned = true;
    pin_ = std::shared_ptr<Entry>(&entry_, [](Entry* entry) { entry->pinned = false; });
  } catch (const std::bad_alloc&) {
    ledger_.retire(entry_);
    throw;
  }
}

Tenancy::~Tenancy() {
  if (ledger_.inherited()) return;
  if (Status* status = entry_.holdings.status) std::atomic_ref(status->abort).store(1);
  pin_.reset();
  ledger_.retire(entry_);
}

Holdings& Tenancy::holdings() const { return entry_.holdings; }

void Tenancy::release_retired() const noexcept { ledger_.release(entry_.device); }

}  // namespace ringfold::detail::device
