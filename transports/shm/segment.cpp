#include "transports/shm/segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <limits>

#include "base/errors.hpp"

namespace ringfold::detail::shm {

std::uint64_t Segment::file_size_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  return std::min<std::uint64_t>(limit.rlim_cur, std::numeric_limits<off_t>::max());
}

Descriptor Segment::create() {
  if (file_size_limit() < kSegmentBytes) {
    fail(ErrorCode::unsupported, "the file size limit (ulimit -f) is below {} MiB",
         kSegmentBytes >> 20);
  }
  Descriptor memory =
      Descriptor::open([] { return memfd_create("ringfold", MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (!memory) fail_system("memfd_create");
  if (ftruncate(memory.get(), kSegmentBytes) != 0) fail_system("sizing shared memory");
  if (fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
    fail_system("sealing shared memory");
  }
  return memory;
}

std::shared_ptr<Segment> Segment::map(Descriptor memory) {
  struct stat file {};
  if (fstat(memory.get(), &file) != 0) fail_system("fstat of shared memory");
  if (static_cast<std::size_t>(file.st_size) < kSegmentBytes) {
    fail(ErrorCode::mismatch, "shared memory of {} bytes is not a ringfold segment", file.st_size);
  }

  const ForkLock lock;
  // Never destroyed, since a thread may be starting up while the process exits.
  static auto& mapped = *new std::map<std::pair<dev_t, ino_t>, std::weak_ptr<Segment>>;
  std::erase_if(mapped, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Segment>& known = mapped[{file.st_dev, file.st_ino}];
  std::shared_ptr<Segment> segment = known.lock();
  if (!segment || !segment->memory())
    known = segment = std::make_shared<Segment>(std::move(memory));
  return segment;
}

Segment::Segment(Descriptor memory) : memory_(std::move(memory)) {
  const ForkLock lock;
  void* base = mmap(nullptr, kSegmentBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                    memory_.get(), 0);
  if (base == MAP_FAILED) fail_system("mapping shared memory");
  // A child would keep the memory for as long as it lives.
  madvise(base, kSegmentBytes, MADV_DONTFORK);
  // Writing a core file would otherwise fill in every unused page.
  madvise(base, kSegmentBytes, MADV_DONTDUMP);
  base_ = static_cast<std::byte*>(base);
}

Segment::~Segment() {
  if (!birthplace_.is_elsewhere()) munmap(base_, kSegmentBytes);
}

void Segment::commit(std::uint64_t start, std::size_t bytes) const {
  // A signal undoes the call that it interrupts, so a long one might never end under a profiler.
  constexpr std::size_t kStep = std::size_t{1} << 20;
  for (std::size_t done = 0; done < bytes;) {
    const std::size_t step = std::min(kStep, bytes - done);
    if (fallocate(memory_.get(), 0, static_cast<off_t>(start + done), static_cast<off_t>(step)) ==
        0) {
      done += step;
    } else if (errno == EOPNOTSUPP || errno == ENOSYS || errno == EPERM) {
      // The pages come when they are first touched.
      return;
    } else if (errno == ENOSPC || errno == ENOMEM) {
      fail(ErrorCode::out_of_memory, "the host has no memory left to share");
    } else if (errno != EINTR) {
      fail_system("growing shared memory");
    }
  }
}

std::shared_ptr<const Region> Segment::map_region(std::uint64_t start, std::size_t bytes,
                                                  bool writable) {
  const std::lock_guard lock(regions_mutex_);
  std::erase_if(regions_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const Region>& known = regions_[start];
  std::shared_ptr<const Region> region = known.lock();
  if (!region) known = region = std::make_shared<const Region>(memory_, start, bytes, writable);
  return region;
}

}  // namespace ringfold::detail::shm
