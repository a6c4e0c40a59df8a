#include "machine.hpp"

#include <cstdlib>
#include <fstream>

#include "tests/support/catch.hpp"

namespace fs = std::filesystem;
using ringfold::cli::memory_limit;

TEST_CASE("the memory limit is the lowest of the process's control groups and those above") {
  std::string folder = fs::temp_directory_path() / "ringfold-groups-XXXXXX";
  REQUIRE(::mkdtemp(folder.data()) != nullptr);
  const fs::path root = folder;
  const auto put = [&](const char* file, const char* text) {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  };
  const std::uint64_t physical = memory_limit(root);

  put("proc/self/cgroup", "4:memory:/old\n0::/job/step\n");
  put("sys/fs/cgroup/job/step/memory.max", "max\n");
  put("sys/fs/cgroup/other/memory.max", "1000\n");
  CHECK(memory_limit(root) == physical);
  put("sys/fs/cgroup/memory.max", "9000\n");
  CHECK(memory_limit(root) == 9000);
  put("sys/fs/cgroup/job/memory.max", "5000\n");
  CHECK(memory_limit(root) == 5000);
  put("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "3000\n");
  CHECK(memory_limit(root) == 3000);
  fs::remove_all(root);
}
