// The bundle's script, over fake programs.

#include <csignal>
#include <vector>

#include "tests/support/catch.hpp"
#include "tests/tools/shell.hpp"

using ringfold::test::Shell;

namespace {

// The script runs from a path with a space, and finds nothing but bash and a few of coreutils.
Shell run(const std::vector<std::string>& cases, const std::string& flags = "",
          const std::string& settings = "", const std::string& tools = "") {
  std::string script = "mkdir -p 'a bundle/bin' path && cp '" RUN_SCRIPT "' 'a bundle/run'\n";
  script += "for name in ringfold device_kernel_bench a_gpu_test; do\n";
  script += "  ln -s '" FAKES "' \"a bundle/bin/$name\"; done\n";
  script += "for name in " + tools + "; do ln -s '" FAKES "' path/$name; done\n";
  script +=
      "for name in bash date dirname env head mkdir readlink sleep tail tee timeout tr uname\n";
  script += "do ln -s $(command -v $name) path; done\n";
  script += "cat >'a bundle/manifest' <<'END'\ncommit\tabc1234\nglibc\t2.34\n";
  for (const std::string& name : cases) script += "case\ta_gpu_test\t" + name + '\n';
  return Shell(script + "END\nexec env -i PATH=$PWD/path CUDA_HOME=$PWD " + settings +
               " 'a bundle/run' " + flags);
}

}  // namespace

TEST_CASE("run reports the host, the counts and the figures against their targets") {
  Shell shell = run({"passes", "has [odd], \"signs\"", "", "skips", "leaves a child"}, "",
                    "GPUS=2 CUDA_VISIBLE_DEVICES=1,0");
  CHECK(shell.wait() == 0);
  shell.await_all_gone();
  for (const char* text :
       {"abc1234, built for glibc 2.34", "GPU         2 x Fake GPU\n",
        "Driver      for CUDA 13.0\n",
        "Tests       4 passed, 0 failed, 1 skipped, 0 hung, 0 not run\n",
        "skipped  a_gpu_test: skips (it needs two GPUs)\n", "has no compute-sanitizer",
        "  met: 3 of 3 kernels reach it; the slowest, sum/8, has 90.0%\n",
        "one by one: missed: 10.05 us", "from a graph: met: 9.99 us",
        "NCCL 2.1.0 is 0.60 at 16 bytes, and 1.25 at 4096 bytes\n", "Result: PASSED\n"}) {
    CHECK_THAT(shell.out(), mentions(text));
  }
  CHECK(shell.file("ringfold-report/report.txt") == shell.out());
  CHECK(shell.err().empty());
}

TEST_CASE("run kills a test that hangs and ignores SIGTERM, and goes on") {
  Shell shell = run({"hangs", "passes"}, "--limit 2", "SLOWEST=0.899");
  CHECK(shell.wait() == 1);
  shell.await_all_gone();
  CHECK_THAT(shell.out(), mentions("1 passed, 0 failed, 0 skipped, 1 hung, 0 not run\n") &&
                              mentions("hung     a_gpu_test: hangs (killed after 2 s") &&
                              mentions("missed: 2 of 3 kernels") && mentions("needs two GPUs"));
  CHECK(shell.err().empty());
}

TEST_CASE("run fails for a test that fails, dies, fails after a skip, or does not exist") {
  const std::string name = GENERATE("fails", "crashes", "skips and fails", "was renamed");
  Shell shell = run({name, "passes"});
  CHECK(shell.wait() == 1);
  CHECK_THAT(shell.out(), mentions("Tests       1 passed, 1 failed, 0 skipped, 0 hung") &&
                              mentions("failed   a_gpu_test: " + name) &&
                              mentions("Result: FAILED"));
}

TEST_CASE("run lists what its budget leaves out, and keeps time for the benchmarks") {
  Shell shell = run({"passes", "is slow", "passes late"}, "--budget 20");
  CHECK(shell.wait() == 4);
  shell.await_all_gone();
  CHECK_THAT(shell.out(), mentions("1 passed, 0 failed, 0 skipped, 0 hung, 2 not run\n") &&
                              mentions("not run  a_gpu_test: is slow (cut short") &&
                              mentions("not run  a_gpu_test: passes late\n") &&
                              mentions("missed: 10.05 us") && mentions("the budget ran out"));
}

TEST_CASE("run ends its test when it is interrupted, and still reports") {
  Shell shell = run({"hangs", "passes"});
  shell.await_file("hanging");
  shell.signal(SIGTERM);
  CHECK(shell.wait() == 4);
  shell.await_all_gone();
  CHECK_THAT(shell.out(), mentions("2 not run") && mentions("it was interrupted"));
}

TEST_CASE("run gives a sample of the tests that passed to compute-sanitizer") {
  Shell shell = run({"skips", "passes", "passes 2", "passes only plainly", "passes 4"}, "", "",
                    "compute-sanitizer");
  CHECK(shell.wait() == 1);
  CHECK_THAT(shell.out(), mentions("Tests       4 passed, 0 failed") &&
                              mentions("Sanitizer   1 passed, 1 failed, 0 skipped"));
}

TEST_CASE("run does not pass without a GPU, a test that ran, or a benchmark's figure") {
  Shell no_gpu = run({"passes"}, "", "GPUS=0");
  CHECK(no_gpu.wait() == 3);
  CHECK_THAT(no_gpu.out(),
             mentions("none; none here") && mentions("NO GPU") && !mentions("passed"));

  Shell skipped = run({"skips"});
  CHECK(skipped.wait() == 4);
  CHECK_THAT(skipped.out(), mentions("every test skipped"));

  Shell silent = run({"passes"}, "", "KERNEL_LINES=1");
  CHECK(silent.wait() == 1);
  CHECK_THAT(silent.out(), mentions("no figure in its output"));
}

TEST_CASE("run refuses bad flags") {
  const std::string flags = GENERATE("--budget", "--budget 0", "--limit 1s", "--colour red");
  Shell shell = run({"passes"}, flags);
  CHECK(shell.wait() == 2);
  CHECK(shell.out().empty());
  CHECK_FALSE(shell.has_file("ringfold-report"));
}
