#include "tests/transports/allocated.hpp"

#include <sys/stat.h>

#include <cstring>
#include <filesystem>
#include <fstream>

namespace ringfold::test {

void check_allocating(int size, const Body& body) {
  check_all([&](const Subject& subject, Ranks kind) {
    return subject.allocates ? run_linked(subject, size, kind, body) : "";
  });
}

void check_allocating_processes(int size, const Body& body) {
  check_all([&](const Subject& subject, Ranks kind) {
    const bool runs = subject.allocates && kind == Ranks::processes;
    return runs ? run_linked(subject, size, kind, body) : "";
  });
}

void lend(Rank& me, Channel& channel, const Letter& letter, std::byte* place) {
  std::memcpy(place, letter.contents(), letter.bytes);
  me.wait([&] { return channel.writable(letter.bytes); });
  channel.send(letter.envelope(), place, letter.bytes, true);
}

const std::byte* borrow(Rank& me, Channel& channel, const Letter& letter) {
  me.wait([&] { return channel.poll() != nullptr; });
  const transport::Message& message = *channel.poll();
  EXPECT(message.envelope == letter.envelope() && message.bytes == letter.bytes);
  EXPECT(message.borrowed && message.data != nullptr);
  return message.data;
}

std::size_t shared_bytes() {
  std::size_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    // Another thread may close a descriptor meanwhile.
    std::error_code closed;
    struct stat file {};
    if (read_symlink(entry.path(), closed).native().starts_with("/memfd:") &&
        stat(entry.path().c_str(), &file) == 0) {
      bytes += static_cast<std::size_t>(file.st_blocks) * 512;
    }
  }
  return bytes;
}

int shared_mappings() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/memfd:") != std::string::npos) ++count;
  }
  return count;
}

}  // namespace ringfold::test
