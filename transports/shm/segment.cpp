#include "transports/shm/segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <map>
#include <mutex>

#include "base/errors.hpp"

namespace ringfold::detail::shm {

Descriptor Segment::create() {
  // Going over this limit would raise SIGXFSZ rather than return an error.
  rlimit file_size{};
  if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < kSegmentBytes) {
    fail(ErrorCode::unsupported, "the file size limit (ulimit -f) is below {} MiB",
         kSegmentBytes >> 20);
  }
  Descriptor memory(memfd_create("ringfold", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory) fail_system("memfd_create");
  if (ftruncate(memory.get(), kSegmentBytes) != 0) fail_system("sizing shared memory");
  if (fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    fail_system("sealing shared memory");
  }
  return memory;
}

std::shared_ptr<Segment> Segment::map(const Descriptor& memory) {
  struct stat file {};
  if (fstat(memory.get(), &file) != 0) fail_system("fstat of shared memory");
  if (static_cast<std::size_t>(file.st_size) != kSegmentBytes) {
    fail(ErrorCode::mismatch, "shared memory of {} bytes is not a ringfold segment", file.st_size);
  }

  static std::mutex mutex;
  static std::map<std::pair<dev_t, ino_t>, std::weak_ptr<Segment>> mapped;
  const std::lock_guard lock(mutex);
  std::erase_if(mapped, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Segment>& known = mapped[{file.st_dev, file.st_ino}];
  std::shared_ptr<Segment> segment = known.lock();
  if (!segment) known = segment = std::make_shared<Segment>(memory);
  return segment;
}

Segment::Segment(const Descriptor& memory) {
  void* base = mmap(nullptr, kSegmentBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                    memory.get(), 0);
  if (base == MAP_FAILED) fail_system("mapping shared memory");
  // Writing a core file would otherwise fill in every unused page.
  madvise(base, kSegmentBytes, MADV_DONTDUMP);
  base_ = static_cast<std::byte*>(base);
}

Segment::~Segment() { munmap(base_, kSegmentBytes); }

}  // namespace ringfold::detail::shm
