#include "base/descriptor.hpp"

#include <fcntl.h>

#include <cerrno>
#include <new>

namespace ringfold::detail {
namespace {

// In a program that has closed a standard stream, what is printed would go to a peer.
int clear_of_standard_streams(int fd) {
  if (fd < 0 || fd > STDERR_FILENO) return fd;
  const int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  ::close(fd);
  return moved;
}

}  // namespace

Descriptor Descriptor::withhold(int fd, const ForkLock& lock) noexcept {
  Descriptor made(clear_of_standard_streams(fd));
  if (!made) return made;
  try {
    lock.close_in_children(made.fd_, true);
    made.withheld_ = true;
  } catch (const std::bad_alloc&) {
    made.reset();
    errno = ENOMEM;
  }
  return made;
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  if (this == &other) return *this;
  reset(std::exchange(other.fd_, -1));
  withheld_ = std::exchange(other.withheld_, false);
  birthplace_ = other.birthplace_;
  return *this;
}

void Descriptor::reset(int fd) noexcept {
  if (const int held = get(); held >= 0 && withheld_) {
    const ForkLock lock;
    lock.close_in_children(held, false);
    ::close(held);
  } else if (held >= 0) {
    ::close(held);
  }
  fd_ = fd;
  withheld_ = false;
}

}  // namespace ringfold::detail
