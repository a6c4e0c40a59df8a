#include "base/system.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "base/descriptor.hpp"
#include "base/errors.hpp"

namespace ringfold::detail {
namespace {

class SignalsBlocked {
 public:
  explicit SignalsBlocked(const sigset_t& signals) {
    pthread_sigmask(SIG_BLOCK, &signals, &saved_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

void read_random_device(std::span<std::byte> bytes) {
  const Descriptor device =
      Descriptor::open([] { return open("/dev/urandom", O_RDONLY | O_CLOEXEC); });
  while (!bytes.empty()) {
    const ssize_t got = device ? read(device.get(), bytes.data(), bytes.size()) : 0;
    if (got > 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(got));
    } else if (got == 0 || errno != EINTR) {
      fail_system("getrandom is refused, and reading /dev/urandom");
    }
  }
}

}  // namespace

void fill_random(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t got = getrandom(bytes.data(), bytes.size(), 0);
    if (got < 0 && errno != EINTR) return read_random_device(bytes);
    if (got > 0) bytes = bytes.subspan(static_cast<std::size_t>(got));
  }
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string host_identity() {
  // Into an array: a stream would take a failed allocation for a failed read.
  std::array<char, 64> line{};
  std::ifstream("/proc/sys/kernel/random/boot_id").getline(line.data(), line.size());
  const std::string boot_id = line[0] != 0 ? line.data() : host_name();
  struct stat network {};
  stat("/proc/thread-self/ns/net", &network);
  return fmt::format("{}/{}", boot_id, network.st_ino);
}

void without_write_signals(const std::function<void()>& write) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  const SignalsBlocked blocked(signals);
  // One that is pending already is the program's.
  sigset_t pending;
  sigpending(&pending);
  for (const int number : {SIGPIPE, SIGXFSZ}) {
    if (sigismember(&pending, number) == 1) sigdelset(&signals, number);
  }
  write();
  for (const timespec at_once{}; sigtimedwait(&signals, nullptr, &at_once) > 0;) continue;
}

std::thread start_thread(const char* name, std::function<void()> body) {
  // A new thread inherits the signal mask, so it is blocked from its first instruction.
  sigset_t all;
  sigfillset(&all);
  const SignalsBlocked blocked(all);
  return std::thread([name, run = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    run();
  });
}

// A container sees its host's devices in /sys, but has only those in /dev.
bool has_rdma_device() {
  std::error_code error;
  for (std::filesystem::directory_iterator file("/dev/infiniband", error), end; file != end;
       file.increment(error)) {
    if (file->path().filename().native().starts_with("uverbs")) return true;
  }
  return false;
}

}  // namespace ringfold::detail
