// Every address range that the simulated driver knows. All of it needs the lock.
#pragma once

#include <driver_types.h>

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "base/descriptor.hpp"
#include "control.hpp"

namespace ringfold::test::sim {

using DeviceSet = std::bitset<kMaxDevices>;

// What an IPC handle holds: where another process finds the allocation's file.
struct Export {
  std::uint64_t magic;
  std::uint64_t inode;
  std::size_t bytes;
  int pid;
  int descriptor;
  int physical_device;

  bool is_genuine() const;
};

// A range that ends at an inaccessible page, but for the alignment that CUDA promises.
class Allocation {
 public:
  enum class Kind { device, imported, managed, pinned, registered };

  // Fresh memory, holding junk.
  Allocation(Kind kind, int device, std::size_t bytes);
  // The caller's memory.
  Allocation(int device, void* begin, std::size_t bytes);
  // Another process's memory. The mapping outlives that process.
  Allocation(int device, const Export& from, bool loses_writes);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  Kind kind() const { return kind_; }
  int device() const { return device_; }
  std::byte* begin() const { return begin_; }
  std::size_t size() const { return size_; }
  std::uint64_t inode() const { return inode_; }
  bool on_device() const { return kind_ == Kind::device || kind_ == Kind::imported; }
  bool holds(const void* address, std::size_t bytes) const;

  Export exported(int physical_device) const;
  // Aborts if another process still maps it, or if something wrote past its end.
  void check_before_free();
  void set_accessible(bool accessible);
  // The same place in a view of this allocation that keeps its writes to itself.
  std::byte* decoy_of(const std::byte* address);

  int opens = 1;   // of an import
  int copies = 0;  // in progress

 private:
  void map(int descriptor, int sharing);
  std::size_t slack() const;
  void poison_margins();

  Kind kind_;
  int device_;
  std::size_t size_;
  std::byte* begin_ = nullptr;
  std::byte* pages_ = nullptr;
  std::size_t page_bytes_ = 0;
  std::byte* decoy_ = nullptr;
  detail::Descriptor file_;
  std::uint64_t inode_ = 0;
  bool accessible_ = true;
};

using AllocationPtr = std::shared_ptr<Allocation>;

class AddressSpace {
 public:
  void* add(AllocationPtr allocation);
  void remove(const Allocation& allocation) { ranges_.erase(allocation.begin()); }
  // Null for pageable memory.
  AllocationPtr find(const void* address) const;
  bool overlaps(const void* begin, std::size_t bytes) const;
  std::size_t used_on(int device) const;
  const auto& ranges() const { return ranges_; }

  // A process has one set of page tables, so the memory of a device is open to all of its threads
  // while kernels may use it, and to none otherwise.
  void open(DeviceSet devices);
  void close_all_but(DeviceSet devices);

 private:
  std::map<const std::byte*, AllocationPtr> ranges_;
};

}  // namespace ringfold::test::sim
