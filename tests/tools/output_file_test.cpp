#include "output_file.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("an output file does not appear, even for a moment, before it is written") {
  const fs::path folder = fs::temp_directory_path() / ("output-" + std::to_string(getpid()));
  fs::create_directory(folder);
  fs::create_symlink("awaited", folder / "link");
  fs::create_symlink("absent/file", folder / "astray");
  fs::create_symlink("loop", folder / "loop");
  const auto watch = detail::Descriptor::open([] { return inotify_init1(IN_NONBLOCK); });
  REQUIRE(inotify_add_watch(watch.get(), folder.c_str(), IN_CREATE) >= 0);
  const auto appeared = [&] {
    std::array<char, 4096> events{};
    const ssize_t bytes = std::max<ssize_t>(read(watch.get(), events.data(), events.size()), 0);
    return std::string_view(events.data(), bytes).find("awaited") != std::string_view::npos;
  };

  const cli::OutputFile file("--json", folder / GENERATE("awaited", "link"));
  CHECK(!appeared());
  file.write("{}");
  CHECK(appeared());

  for (const std::string& name : {std::string("astray"), {"loop"}, {"new/"}, std::string(300, 'x')})
    CHECK_THROWS_WITH(cli::OutputFile("--json", folder / name), mentions("--json: cannot write"));
  // The folder, the links and the one file.
  CHECK(fs::remove_all(folder) == 5);
}

}  // namespace
}  // namespace ringfold::test
