// A Store in shared memory, for ranks that are threads or are forked after it is made.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <new>
#include <stdexcept>

#include "ringfold/startup.hpp"

namespace ringfold::test {

// A list that only grows, newest first. It takes no lock, so a rank may die at any point.
class MemoryStore final : public Store {
 public:
  MemoryStore() {
    void* memory = mmap(nullptr, kCapacity, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    head_ = new (memory) Head;
  }
  MemoryStore(const MemoryStore&) = delete;
  MemoryStore& operator=(const MemoryStore&) = delete;
  ~MemoryStore() override { munmap(head_, kCapacity); }

  void set(std::string_view key, std::string_view value) override {
    const std::size_t bytes = (2 * sizeof(Entry) + key.size() + value.size()) & -alignof(Entry);
    const std::size_t offset = head_->used.fetch_add(bytes);
    if (offset + bytes > kCapacity) throw std::length_error("the MemoryStore is full");
    char* place = reinterpret_cast<char*>(head_) + offset;
    char* text = place + sizeof(Entry);
    key.copy(text, key.size());
    value.copy(text + key.size(), value.size());
    auto* entry = new (place) Entry{{text, key.size()}, {text + key.size(), value.size()}, nullptr};
    while (!head_->newest.compare_exchange_weak(entry->older, entry)) {
    }
  }

  std::optional<std::string> get(std::string_view key) override {
    for (const Entry* entry = head_->newest; entry != nullptr; entry = entry->older) {
      if (entry->key == key) return std::string(entry->value);
    }
    return std::nullopt;
  }

 private:
  // Address space; only the pages that are written cost memory.
  static constexpr std::size_t kCapacity = std::size_t{64} << 20;

  struct Entry {
    std::string_view key;
    std::string_view value;
    const Entry* older;
  };

  struct Head {
    std::atomic<const Entry*> newest = nullptr;
    std::atomic<std::size_t> used = sizeof(Head);
  };

  Head* head_;
};

}  // namespace ringfold::test
