// The flight recorder and the trace.

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/faults/faults.hpp"

namespace ringfold::test {
namespace {

class Folder {
 public:
  Folder() { EXPECT(mkdtemp(path_.data()) != nullptr); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  std::string read(const std::string& name) const {
    return (std::ostringstream() << std::ifstream(*this / name).rdbuf()).str();
  }

  // By a parser that is not ours.
  bool satisfies(const std::string& name, const std::string& filter) const {
    return std::system(("jq -e '" + filter + "' " + *this / name + " >/dev/null").c_str()) == 0;
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "trace-test-XXXXXX";
};

TEST_CASE("the flight recorder has each group's last calls in order, and how they stand") {
  MemoryStore store;
  SharedCount listed;
  check_ranks(2, kDefaultRanks, [&](int rank) {
    const Context context = Context::from_store(store, rank, 2, on_loopback());
    Communicator world = context.world();
    Communicator copy = world.duplicate();
    std::array<float, 3> data{};
    for (int call = 0; call < 100; ++call) world.all_reduce(data, Op::max);
    rank == 0 ? copy.send(data, 1, 7) : copy.receive(data, kAnySource, kAnyTag);
    copy.broadcast(data, 1);
    if (rank == 1) {
      expect_text(context.recent_calls().at(32), "receive of 3 float32 from rank 0, tag 7: done");
      return listed.reach(1);
    }
    Request request = world.barrier_async();
    std::vector<std::string> calls;
    await([&] { return (calls = context.recent_calls()).back().ends_with("in flight"); });
    EXPECT(calls.size() == 34);
    expect_text(calls[0], "group world, call 71: all_reduce of 3 float32, max, by ");
    expect_text(calls[31], "group world/1.0, send of 3 float32 to rank 1, tag 7: done");
    expect_text(calls[32], "group world/1.0, call 1: broadcast of 3 float32, root 1");
    expect_text(calls[33], "group world, call 102: barrier");
    world.abort();
    EXPECT(context.recent_calls().back().ends_with("failed"));
    listed.add();
  });
}

TEST_CASE("a long wait logs who is late, and a timeout logs the last calls") {
  // The first warning takes half a minute.
  const std::chrono::milliseconds timeout = long_run() ? 40s : 300ms;
  const Folder folder;
  SharedCount told;
  const auto body = [&](Communicator& world) {
    check_sum(world, 5);
    if (world.rank() == 1) return told.reach(1);
    dup2(open((folder / "log").c_str(), O_WRONLY | O_CREAT, 0600), STDERR_FILENO);
    expect_blame(ErrorCode::timeout, 1, "", [&] { world.barrier({.timeout = timeout}); });
    told.add();
  };
  check_job(2, {}, body, Ranks::processes);
  const std::string log = folder.read("log");
  expect_text(log, "call 1: all_reduce of 5 uint32, sum");
  expect_text(log, "call 2: barrier");
  CHECK((log.find("warning: rank 1 (on ") != std::string::npos) == long_run());
}

TEST_CASE("a trace is whole JSON with every call, even if its rank is killed") {
  const Folder folder;
  const auto body = [&](Communicator& world) {
    const std::array ranks{0, 1};
    Communicator named = world.subgroup(ranks, "a \"name\"\\\n\xff");
    std::array<int, 2> data{};
    for (int call = 0; call < 3; ++call) named.all_reduce(data);
    world.rank() == 0 ? world.send(data, 1) : world.receive(data, 0);
    if (world.rank() == 1) raise(SIGKILL);
    expect_error(ErrorCode::peer_failed, "", [&] { world.barrier(); });
  };
  CHECK(run_job(2, {.trace = folder / "calls.json"}, body, Ranks::processes) == killed(1));
  for (const char* file : {"calls.rank0.json", "calls.rank1.json"}) {
    CHECK(
        folder.satisfies(file, R"(map(select(.name == "all_reduce" and .dur > 0)) | length == 3)"));
    CHECK(folder.satisfies(file, R"(map(select(.id2) | .ph) == ["b", "e"])"));
  }
  CHECK(folder.satisfies("calls.rank0.json", R"(last.args.call | startswith("rank 1"))"));
}

TEST_CASE("a trace that fills its room ends whole, and the calls go on") {
  const Folder folder;
  MemoryStore store;
  check_ranks(1, Ranks::processes, [&](int) {
    const rlimit limit{4096, 4096};
    EXPECT(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    set_variable("RINGFOLD_LOG", "off");
    set_variable("RINGFOLD_TRACE", (folder / "").c_str());
    Communicator world = Context::from_store(store, 0, 1, {.transport = "tcp"}).world();
    for (int call = 0; call < 100; ++call) check_sum(world, 1);
  });
  CHECK(folder.satisfies("ringfold.rank0.json", "length > 10 and length < 100"));
}

TEST_CASE("a trace that cannot be written fails start-up on all ranks") {
  const Folder folder;
  MemoryStore store;
  check_ranks(2, kDefaultRanks, [&](int rank) {
    const Options options = on_loopback({.trace = folder / (rank == 1 ? "absent/calls" : "calls")});
    expect_error(ErrorCode::invalid_setting, "RINGFOLD_TRACE",
                 [&] { Context::from_store(store, rank, 2, options); });
  });
}

}  // namespace
}  // namespace ringfold::test
