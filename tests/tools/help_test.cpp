// What all commands share: --help, --version and the answer to misuse.

#include "ringfold/info.hpp"
#include "shell.hpp"
#include "tests/support/catch.hpp"

using ringfold::test::Shell;

namespace {

// Of words that must succeed.
std::string output_of(const std::string& words) {
  Shell shell("ringfold " + words);
  CHECK(shell.wait() == 0);
  CHECK(shell.err().empty());
  return shell.out();
}

}  // namespace

TEST_CASE("every command gives an example, its exit statuses and the version") {
  const std::string command =
      GENERATE("", "run", "bench", "verify", "plan", "info", "train", "check", "scale");
  INFO(command);
  CHECK_THAT(output_of(command + " --help"), mentions("Example") &&
                                                 mentions("\n  ringfold " + command) &&
                                                 mentions("Exit status: 0 success"));
  CHECK(output_of(command + " --version") == "ringfold " + std::string(ringfold::version()) + "\n");
}

TEST_CASE("help names the exit statuses that only run and bench have") {
  CHECK_THAT(output_of("--help"), mentions("128 + its signal") && mentions("no GPU"));
  CHECK_THAT(output_of("run --help"), mentions("128 + its signal"));
  CHECK_THAT(output_of("bench --help"), mentions("no GPU"));
}

TEST_CASE("run leaves a program's --version to the program") {
  CHECK(output_of("run -n 1 echo a --version") == "a --version\n");
}

TEST_CASE("the speeds and latencies in plan's help are those that it uses") {
  const std::string help = output_of("plan --help");
  std::string used = output_of("plan --hosts 2 --ranks-per-host 2 --bytes 1M");
  std::erase(used, ' ');
  for (const std::string flag : {"--network-speed", "--network-latency", "--local-speed",
                                 "--local-latency", "--reduce-speed"}) {
    INFO(flag);
    const std::size_t start = help.find('[', help.find(flag)) + 1;
    CHECK_THAT(used, mentions(help.substr(start, help.find(']', start) - start)));
  }
}

TEST_CASE("misuse exits with 2") {
  for (const std::string words :
       {"", "fold", "bench", "bench all_of_it", "info more", "run -- true", "run --ranks 2",
        "run --ranks 2 --", "run --ranks 2 --bad -- true"}) {
    INFO(words);
    Shell shell("ringfold " + words);
    CHECK(shell.wait() == 2);
    CHECK_THAT(shell.err(), mentions("ringfold: "));
    CHECK(shell.out().empty());
  }
}
