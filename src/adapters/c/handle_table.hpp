#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/errors.hpp"
#include "base/fork.hpp"

namespace ringfold::detail {

// Shared by all tables, so that a handle of one kind is never also one of another.
inline std::atomic<std::uint64_t> handle_generation{0};

// Objects behind the C ABI's handles. A handle is a place and a generation rather than an address,
// so one that was destroyed is recognised. Looking one up takes no lock.
template <typename Handle, typename T>
class HandleTable {
 public:
  explicit HandleTable(std::string_view noun) : noun_(noun) {}

  Handle add(T object) {
    const ForkLock lock;
    if (vacant_.empty()) grow();
    const std::uint32_t place = vacant_.back();
    vacant_.pop_back();
    Entry& entry = *find(place);
    entry.object = std::move(object);
    const std::uint64_t value = ++handle_generation << kPlaceBits | place;
    entry.handle.store(value, std::memory_order_release);
    return reinterpret_cast<Handle>(value);
  }

  T& operator[](Handle handle) { return *live(handle).object; }

  void remove(Handle handle) {
    if (handle == nullptr) return;
    // Destroyed after the lock is released, because that may wait.
    std::optional<T> doomed;
    const ForkLock lock;
    Entry& entry = live(handle);
    vacant_.push_back(entry.handle.exchange(0) % kPlaces);
    doomed.swap(entry.object);
  }

 private:
  static_assert(sizeof(std::uintptr_t) == sizeof(std::uint64_t));
  static constexpr int kPlaceBits = 22;
  static constexpr std::uint32_t kPlaces = 1U << kPlaceBits;
  static constexpr std::uint32_t kPage = 1024;

  struct Entry {
    std::atomic<std::uint64_t> handle{0};
    std::optional<T> object;
  };

  Entry* find(std::uint32_t place) const {
    Entry* page = pages_[place / kPage].load(std::memory_order_acquire);
    return page != nullptr ? page + place % kPage : nullptr;
  }

  Entry& live(Handle handle) const {
    const auto value = reinterpret_cast<std::uint64_t>(handle);
    Entry* entry = find(value % kPlaces);
    if (value == 0 || entry == nullptr || entry->handle.load(std::memory_order_acquire) != value) {
      fail(ErrorCode::invalid_argument, "the {} is {}", noun_,
           value == 0 ? "null" : "destroyed, or not a handle");
    }
    return *entry;
  }

  void grow() {
    if (places_ == kPlaces) fail(ErrorCode::out_of_memory, "too many {} handles are live", noun_);
    vacant_.reserve(places_ + kPage);
    pages_[places_ / kPage].store(new Entry[kPage], std::memory_order_release);
    places_ += kPage;
    for (std::uint32_t i = 1; i <= kPage; ++i) vacant_.push_back(places_ - i);
  }

  std::string_view noun_;
  std::array<std::atomic<Entry*>, kPlaces / kPage> pages_{};
  std::vector<std::uint32_t> vacant_;
  std::uint32_t places_ = 0;
};

}  // namespace ringfold::detail
