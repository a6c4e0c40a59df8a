#include <csignal>

#include "machine.hpp"
#include "shell.hpp"
#include "tests/support/catch.hpp"

using ringfold::cli::Cpus;
using ringfold::test::Shell;

TEST_CASE("run tells each rank its place, and passes arguments untouched") {
  Shell shell(R"(ringfold run --ranks 3 -- sh -c 'echo $MASTER_PORT >port$RANK
    echo $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $MASTER_ADDR "$@" >$RANK' _ --help [a,b] '' --)");
  REQUIRE(shell.wait() == 0);
  for (const std::string rank : {"0", "1", "2"}) {
    CHECK(shell.file(rank) == rank + " 3 3 127.0.0.1 --help [a,b]  --\n");
    CHECK(shell.file("port" + rank) == shell.file("port0"));
  }
  CHECK(std::stoi(shell.file("port0")) > 0);
  CHECK(shell.err().empty());
}

TEST_CASE("run takes a program without the separator") {
  Shell shell("ringfold run -n 1 echo a --ranks 2 -- b");
  CHECK(shell.wait() == 0);
  CHECK(shell.out() == "a --ranks 2 -- b\n");
}

TEST_CASE("only rank 0 reads standard input") {
  Shell shell("echo hello | ringfold run --ranks 2 -- sh -c 'cat >$RANK'");
  CHECK(shell.wait() == 0);
  CHECK(shell.file("0") == "hello\n");
  CHECK(shell.file("1").empty());
}

TEST_CASE("run --min-ranks lets the others go on while enough are left") {
  const std::string script = R"( -- sh -c 'case $RANK in
    0) exit 5;;
    1) until grep -q "rank 0" .err; do sleep 0.01; done; exit 6;;
    2) until grep -q "rank 1" .err; do sleep 0.01; done; sleep $WAIT; : >finished;; esac')";
  Shell enough("WAIT=0.1 ringfold run --ranks 3 --min-ranks 1" + script);
  CHECK(enough.wait() == 0);
  CHECK(enough.has_file("finished"));
  Shell too_few("WAIT=300 ringfold run --ranks 3 --min-ranks 2 --grace 0" + script);
  CHECK(too_few.wait() == 6);
  CHECK(too_few.all_gone());
  for (const Shell* shell : {&enough, &too_few}) {
    CHECK(shell->err() ==
          "ringfold: rank 0 exited with status 5\nringfold: rank 1 exited with status 6\n");
  }
}

TEST_CASE("run --min-ranks names the ranks that outlast the others, and then ends them") {
  Shell shell(R"(ringfold run --ranks 3 --min-ranks 1 --linger 1 -- sh -c 'case $RANK in
    1) sleep 300;;
    2) sh -c "kill -STOP \$\$"; exit 7;; esac')");
  CHECK(shell.wait() == 0);
  for (const std::string rank : {"rank 1", "rank 2"}) {
    CHECK_THAT(shell.err(), mentions(rank + " still runs") && mentions(rank + " has outlasted"));
  }
  CHECK(shell.all_gone());
}

TEST_CASE("a failed rank is named, sets the status and ends everyone") {
  const auto [action, status, message] = GENERATE(table<std::string, int, std::string>(
      {{"exit 7", 7, "rank 1 exited with status 7"},
       {"kill -KILL $$", 137, "rank 1 was killed by signal 9 (Killed)"}}));
  // Rank 0 ignores SIGTERM, and so does its child, which leaves the session.
  Shell shell(R"(ringfold run --ranks 3 --grace 1 -- sh -c 'case $RANK in
    0) trap "" TERM; setsid sleep 300 & : >ready0; wait;;
    2) trap ": >asked; exit 3" TERM; sleep 300 & : >ready2; wait;;
    1) until [ -e ready0 ] && [ -e ready2 ]; do sleep 0.01; done; )" +
              action + ";; esac'");
  CHECK(shell.wait() == status);
  CHECK(shell.err() == "ringfold: " + message + "\n");
  CHECK(shell.has_file("asked"));
  CHECK(shell.all_gone());
}

TEST_CASE("a rank that finishes early disturbs nobody, and leftovers end with the job") {
  Shell shell("ringfold run --ranks 2 -- sh -c 'sleep 300 & sleep 0.$RANK; : >$RANK'");
  CHECK(shell.wait() == 0);
  CHECK(shell.has_file("1"));
  CHECK(shell.all_gone());
}

TEST_CASE("a child that the launcher inherited is not part of the job") {
  Shell shell(R"((until [ -e go ]; do sleep 0.01; done; sleep 0.3; : >survived) &
    exec ringfold run --ranks 1 -- touch go)");
  CHECK(shell.wait() == 0);
  shell.await_all_gone();
  CHECK(shell.has_file("survived"));
}

TEST_CASE("signals reach every rank") {
  const int signal = GENERATE(SIGTERM, SIGINT, SIGHUP);
  Shell shell(R"(exec ringfold run --ranks 2 -- sh -c 'trap ": >user$RANK" USR1
    : >ready$RANK; while :; do sleep 0.01; done')");
  for (const char* file : {"ready0", "ready1"}) shell.await_file(file);
  shell.signal(SIGUSR1);
  for (const char* file : {"user0", "user1"}) shell.await_file(file);
  shell.signal(signal);
  CHECK(shell.wait() == 128 + signal);
  CHECK(shell.all_gone());
}

TEST_CASE("nothing outlives a killed launcher") {
  Shell shell(R"(exec ringfold run --ranks 2 --grace 300 -- sh -c '
    trap "" TERM HUP; sleep 300 & : >ready$RANK; wait')");
  for (const char* file : {"ready0", "ready1"}) shell.await_file(file);
  CHECK_FALSE(shell.all_gone());
  shell.signal(SIGKILL);
  CHECK(shell.wait() == -SIGKILL);
  CHECK_NOTHROW(shell.await_all_gone());
}

TEST_CASE("rank 0 reads the terminal, and Ctrl-C stops even ranks that ignore it") {
  Shell shell(R"(exec ringfold run --ranks 2 --grace 300 -- sh -c '
    trap "" INT TERM; read line; echo $line >line$RANK; : >ready$RANK; sleep 300')",
              Shell::Input::terminal);
  shell.type("hello\n");
  for (const char* file : {"ready0", "ready1"}) shell.await_file(file);
  shell.type("\x03");
  CHECK(shell.wait() == 130);
  CHECK(shell.file("line0") == "hello\n");
  CHECK(shell.all_gone());
}

TEST_CASE("Ctrl-C stops a job whose rank 0 is waiting for a missing rank") {
  Shell shell(R"(exec ringfold run --ranks 2 --grace 300 -- sh -c '
    [ $RANK = 1 ] || exec ringfold bench all_reduce
    until grep -q ":$(printf %04X $MASTER_PORT) 01" /proc/net/tcp; do sleep 0.01; done
    : >waiting; exec sleep 300')",
              Shell::Input::terminal);
  shell.await_file("waiting");
  shell.type("\x03");
  CHECK(shell.wait() == 130);
  CHECK(shell.all_gone());
}

TEST_CASE("a program that cannot run is reported once") {
  Shell missing("ringfold run --ranks 4 -- ./absent");
  CHECK(missing.wait() == 127);
  CHECK(missing.err() == "ringfold: cannot run './absent': No such file or directory\n");

  Shell plain(": >text; ringfold run --ranks 4 -- ./text");
  CHECK(plain.wait() == 126);
  CHECK(plain.err() == "ringfold: cannot run './text': Permission denied\n");
}

TEST_CASE("cores are shared out whole and equally, or not at all") {
  using ringfold::cli::share_cores;
  const std::vector<Cpus> cores = {{0, 5}, {1, 6}, {2, 7}, {3, 8}, {4, 9}};
  CHECK(share_cores(cores, 2) == std::vector<Cpus>{{0, 5, 1, 6}, {2, 7, 3, 8}});
  CHECK(share_cores(cores, 5) == cores);
  CHECK(share_cores(cores, 6).empty());
}

TEST_CASE("ranks are bound when they fit in the allowed CPUs") {
  const auto cores = ringfold::cli::allowed_cores();
  REQUIRE_FALSE(cores.empty());
  Shell shell(
      "show() { to=$1; shift; \"$@\" sh -c \"grep Cpus_allowed_list /proc/self/status "
      ">$to\\$RANK\"; }\n"
      "show own env; show bound ringfold run -n 2; show free ringfold run -n 2 --no-bind\n"
      "one='taskset -c " +
      std::to_string(cores.back().back()) +
      "'\n"
      "show one $one; show crowded $one ringfold run -n 2");
  REQUIRE(shell.wait() == 0);
  CHECK((shell.file("bound0") != shell.file("bound1")) == (cores.size() > 1));
  CHECK(shell.file("free1") == shell.file("own"));
  CHECK(shell.file("crowded0") == shell.file("one"));
}
