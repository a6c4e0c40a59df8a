#include "memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "errors.hpp"
#include "sanitizers.hpp"

namespace ringfold::test::sim {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kGuardBytes = 64 << 10;
// At each end. Filling all of a large allocation would cost more than most tests do.
constexpr std::size_t kJunkBytes = 128 << 10;
constexpr int kJunk = 0xA5;
constexpr std::uint64_t kExportMagic = 0x6d69'7361'6475'6321;

std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

std::size_t whole_pages(std::size_t bytes) { return round_up(bytes, getpagesize()); }

std::uint64_t inode_of(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

}  // namespace

Allocation::Allocation(Kind kind, int device, std::size_t bytes)
    : kind_(kind), device_(device), size_(bytes) {
  if (kind == Kind::device) {
    file_.reset(memfd_create("cudasim", MFD_CLOEXEC));
    require(file_ && ftruncate(file_.get(), static_cast<off_t>(whole_pages(bytes))) == 0,
            cudaErrorMemoryAllocation);
    inode_ = inode_of(file_.get());
    map(file_.get(), MAP_SHARED);
  } else {
    map(-1, MAP_PRIVATE | MAP_ANONYMOUS);
  }
  const std::size_t junk = std::min(page_bytes_, kJunkBytes);
  std::memset(pages_, kJunk, junk);
  std::memset(pages_ + page_bytes_ - junk, kJunk, junk);
  poison_margins();
}

Allocation::Allocation(int device, void* begin, std::size_t bytes)
    : kind_(Kind::registered),
      device_(device),
      size_(bytes),
      begin_(static_cast<std::byte*>(begin)) {}

Allocation::Allocation(int device, const Export& from, bool loses_writes)
    : kind_(Kind::imported), device_(device), size_(from.bytes), inode_(from.inode) {
  const std::string path =
      "/proc/" + std::to_string(from.pid) + "/fd/" + std::to_string(from.descriptor);
  // The descriptor may have been reused, for something that must not be opened.
  struct stat status {};
  require(stat(path.c_str(), &status) == 0 && status.st_ino == from.inode,
          cudaErrorInvalidResourceHandle);
  file_.reset(open(path.c_str(), O_RDWR | O_CLOEXEC));
  // The lock tells the exporter of this mapping. A process that dies loses it before its sockets
  // close, so whoever learns of the death may free.
  const struct flock in_use { .l_type = F_RDLCK };
  require(file_ && inode_of(file_.get()) == from.inode && fcntl(file_.get(), F_SETLK, &in_use) == 0,
          cudaErrorInvalidResourceHandle);
  map(file_.get(), loses_writes ? MAP_PRIVATE : MAP_SHARED);
  poison_margins();
}

Allocation::~Allocation() {
  if (decoy_ != nullptr) munmap(decoy_, page_bytes_);
  if (pages_ == nullptr) return;
  unpoison(pages_, begin_ - pages_);
  unpoison(begin_ + size_, slack());
  munmap(pages_ - kGuardBytes, page_bytes_ + 2 * kGuardBytes);
}

void Allocation::map(int descriptor, int sharing) {
  page_bytes_ = whole_pages(size_);
  const std::size_t reserved = page_bytes_ + 2 * kGuardBytes;
  void* range = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(range != MAP_FAILED, cudaErrorMemoryAllocation);
  pages_ = static_cast<std::byte*>(range) + kGuardBytes;
  if (mmap(pages_, page_bytes_, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, descriptor, 0) ==
      MAP_FAILED) {
    munmap(range, reserved);
    throw Refusal{cudaErrorMemoryAllocation};
  }
  madvise(pages_, page_bytes_, MADV_DONTFORK);
  begin_ = pages_ + page_bytes_ - round_up(size_, kAlignment);
}

std::size_t Allocation::slack() const { return round_up(size_, kAlignment) - size_; }

void Allocation::poison_margins() {
  poison(pages_, begin_ - pages_);
  poison(begin_ + size_, slack());
}

bool Allocation::holds(const void* address, std::size_t bytes) const {
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(begin_);
  return offset < size_ && bytes <= size_ - offset;
}

bool Export::is_genuine() const { return magic == kExportMagic; }

Export Allocation::exported(int physical_device) const {
  return {kExportMagic, inode_, size_, getpid(), file_.get(), physical_device};
}

void Allocation::check_before_free() {
  struct flock importer {
    .l_type = F_WRLCK
  };
  if (file_ && fcntl(file_.get(), F_GETLK, &importer) == 0 && importer.l_type != F_UNLCK) {
    die("cudaFree of %p, which process %d has opened by IPC handle and not closed", begin_,
        importer.l_pid);
  }
  set_accessible(true);
  const std::byte* end = begin_ + size_;
  unpoison(end, slack());
  if (std::any_of(end, end + slack(), [](std::byte byte) { return byte != std::byte{kJunk}; })) {
    die("something wrote past the end of the %zu bytes at %p", size_, begin_);
  }
}

void Allocation::set_accessible(bool accessible) {
  if (!on_device() || accessible == accessible_) return;
  accessible_ = accessible;
  if (mprotect(pages_, page_bytes_, accessible ? PROT_READ | PROT_WRITE : PROT_NONE) != 0) {
    die("mprotect: %m");
  }
}

std::byte* Allocation::decoy_of(const std::byte* address) {
  if (decoy_ == nullptr) {
    void* view = mmap(nullptr, page_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE, file_.get(), 0);
    if (view == MAP_FAILED) die("mmap: %m");
    decoy_ = static_cast<std::byte*>(view);
  }
  return decoy_ + (address - pages_);
}

void* AddressSpace::add(AllocationPtr allocation) {
  std::byte* begin = allocation->begin();
  ranges_[begin] = std::move(allocation);
  return begin;
}

AllocationPtr AddressSpace::find(const void* address) const {
  auto after = ranges_.upper_bound(static_cast<const std::byte*>(address));
  if (after == ranges_.begin()) return nullptr;
  const AllocationPtr& candidate = (--after)->second;
  return candidate->holds(address, 0) ? candidate : nullptr;
}

bool AddressSpace::overlaps(const void* begin, std::size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(begin);
  const auto next = ranges_.lower_bound(first);
  return find(begin) != nullptr || (next != ranges_.end() && next->first < first + bytes);
}

std::size_t AddressSpace::used_on(int device) const {
  std::size_t bytes = 0;
  for (const auto& [begin, range] : ranges_) {
    if (range->kind() == Allocation::Kind::device && range->device() == device) {
      bytes += range->size();
    }
  }
  return bytes;
}

void AddressSpace::open(DeviceSet devices) {
  for (const auto& [begin, range] : ranges_) {
    if (devices[range->device()]) range->set_accessible(true);
  }
}

void AddressSpace::close_all_but(DeviceSet devices) {
  for (const auto& [begin, range] : ranges_) {
    if (!devices[range->device()] && range->copies == 0) range->set_accessible(false);
  }
}

}  // namespace ringfold::test::sim
