// What a rank holds on its device, and when that can be given back.
//
// Freeing may wait for every running kernel, and a kernel may be waiting for the very thread that
// frees. Peers may also still store into this rank's memory. So a group that ends only retires its
// holdings. They are released when the process's last group ends, or while a later group prepares
// on their device, which has to allocate there anyway; either way, only once nothing uses them.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "base/descriptor.hpp"
#include "device/occupant.hpp"
#include "device/status.hpp"

namespace ringfold::detail::device {

// Random, so it names a group or a process wherever it is read.
using Identity = std::array<std::byte, 16>;

// Unlike a pid, it is distinct across pid namespaces. A forked child has a new one.
Identity process_identity();

struct Holdings {
  std::byte* own(const std::shared_ptr<std::byte>& memory) {
    owned.push_back(memory);
    return memory.get();
  }

  // The first step of release: this rank stops using its peers' memory, and tells them so.
  void close() noexcept;
  // The second, once every peer has taken the first.
  void free() noexcept;

  std::unique_ptr<Occupant> occupant;
  // Mappings of peers' memory, and this rank's own.
  std::vector<std::shared_ptr<void>> imported;
  std::vector<std::shared_ptr<void>> owned;
  // Within `owned`.
  Status* status = nullptr;
  // To each process that may map this rank's device memory, which hangs up as it closes or dies.
  std::vector<Descriptor> importers;
};

// The holdings of a living rank.
class Tenancy {
 public:
  Tenancy(int device, const Identity& group);
  Tenancy(const Tenancy&) = delete;
  Tenancy& operator=(const Tenancy&) = delete;
  // Aborts the rank's kernels and retires its holdings. Waits for no peer and no group's kernel.
  ~Tenancy();

  Holdings& holdings() const;
  // The holdings are not released while a copy of this lives. Dropping one calls no CUDA function.
  const std::shared_ptr<void>& pin() const { return pin_; }

  // Releases what earlier groups left on this device, as far as is safe. May wait for the device.
  void release_retired() const noexcept;

  struct Entry;
  class Ledger;

 private:
  Ledger& ledger_;
  Entry& entry_;
  std::shared_ptr<void> pin_;
};

}  // namespace ringfold::detail::device
