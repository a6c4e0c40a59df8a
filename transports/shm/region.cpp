#include "transports/shm/region.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/errors.hpp"

namespace ringfold::detail::shm {

Region::Region(const Descriptor& memory, std::uint64_t start, std::size_t bytes, bool writable)
    : start_(start), bytes_(bytes) {
  struct stat file {};
  if (fstat(memory.get(), &file) != 0) fail_system("fstat of shared memory");
  const auto file_bytes = static_cast<std::uint64_t>(file.st_size);
  if (start > file_bytes || bytes > file_bytes - start) {
    fail(ErrorCode::mismatch, "shared memory has no {} bytes at {}", bytes, start);
  }
  const ForkLock lock;
  void* data = mmap(nullptr, bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED,
                    memory.get(), static_cast<off_t>(start));
  if (data == MAP_FAILED) {
    fail(ErrorCode::out_of_memory,
         "cannot map {} bytes of shared memory: {}; raise `ulimit -v` or vm.max_map_count", bytes,
         describe_errno(errno));
  }
  madvise(data, bytes, MADV_DONTFORK);
  // Writing a core file would otherwise fill in what a peer has freed.
  if (!writable) madvise(data, bytes, MADV_DONTDUMP);
  data_ = static_cast<std::byte*>(data);
}

Region::~Region() {
  if (!birthplace_.is_elsewhere()) munmap(data_, bytes_);
}

}  // namespace ringfold::detail::shm
