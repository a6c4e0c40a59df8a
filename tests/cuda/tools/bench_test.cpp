// `ringfold bench --device cuda`, on the simulator.

#include <nlohmann/json.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/ranks.hpp"
#include "tests/tools/shell.hpp"

using nlohmann::json;
using ringfold::test::Shell;

namespace {

// `settings` are variables; `machine` is the simulator's.
Shell bench(const std::string& flags, const std::string& machine = "devices=4",
            const std::string& settings = "") {
  return Shell("export RINGFOLD_MODULE_PATH='" MODULE_DIR
               "' RINGFOLD_IFNAME=lo\n"
               "export TSAN_OPTIONS=\"$TSAN_OPTIONS atexit_sleep_ms=0\"\n" +
               settings + " CUDASIM=multiprocessors=4," + machine +
               " ringfold bench --device cuda -n 2 -w 0 -b 96 -e 96 --json out.json " + flags);
}

// ThreadSanitizer sees only what threads do.
std::string ranks(int count) {
  return (ringfold::test::kThreadSanitizer ? " -t " : " --ranks ") + std::to_string(count);
}

json json_of(Shell& shell, int expected_status = 0) {
  const int status = shell.wait();
  INFO(shell.err());
  REQUIRE(status == expected_status);
  return json::parse(shell.file("out.json"));
}

}  // namespace

TEST_CASE("bench checks every collective on GPUs, and counts what the host would send") {
  const std::string name =
      GENERATE("all_reduce", "reduce", "broadcast", "reduce_scatter", "reduce_scatter_v",
               "all_gather", "all_gather_v", "gather", "gather_v", "scatter", "scatter_v",
               "all_to_all", "all_to_all_v", "sendrecv", "barrier");
  INFO(name);
  Shell shell = bench(name + " -e 24K -f 256 -r 1 -o mulsum --nccl off" + ranks(3));
  const json result = json_of(shell);
  CHECK(result.at("device") == "cuda");
  CHECK(result.at("wrong") == 0);
  const json& row = result.at("rows").back();
  CHECK(row.at("time_us") > 0);
  CHECK_THAT(row.at("transport"), mentions("cuda"));

  const std::string algorithm = name == "sendrecv" ? "auto" : row.at("algorithm");
  Shell host("ringfold bench " + name + " --ranks 3 -b 24K -e 24K -n 1 -w 0 -r 1 --json out.json" +
             " --algorithm " + algorithm);
  const json expected = json_of(host).at("rows").back();
  CHECK(row.at("sent_bytes") == expected.at("sent_bytes"));
  CHECK(row.at("bound_bytes") == expected.at("bound_bytes"));
  CHECK((row.at("sent_bytes") > 0) == (name != "barrier"));
}

TEST_CASE("bench gives each rank a GPU, and says how they are shared") {
  const auto [flags, sharing, line] = GENERATE(table<std::string, std::string, std::string>({
      {"--ranks 3", "processes", "# Ranks share a GPU as processes, which it time-slices"},
      {"-t 3", "threads", "# Ranks share a GPU as threads"},
      {"--ranks 4 -t 2", "processes", "# Ranks share a GPU as processes"},
  }));
  INFO(flags);
  Shell shell = bench("all_reduce --plot out.svg " + flags, "devices=2");
  const json result = json_of(shell);
  const json& gpus = result.at("gpus");
  for (std::size_t rank = 0; rank < 3; ++rank) CHECK(gpus.at(rank).at("index") == rank % 2);
  CHECK(gpus[0].at("uuid") == gpus[2].at("uuid"));
  CHECK(gpus[0].at("uuid") != gpus[1].at("uuid"));
  CHECK(result.at("gpu_sharing") == sharing);
  CHECK(result.at("wrong") == 0);
  CHECK(result.at("nccl").is_null());
  const std::string name = gpus[0].at("name");
  CHECK_THAT(shell.out(), mentions(line) && mentions("has GPU 1 of 2") && mentions(name) &&
                              mentions("# Not beside NCCL: it needs a GPU for each rank\n"));
  CHECK_THAT(shell.file("out.svg"), mentions(name));
}

TEST_CASE("bench gives threads on one GPU enough hardware queues, unless the user has chosen") {
  const std::string flags = "barrier -t 9 --nccl off";
  const std::string machine = "devices=1,multiprocessors=16";
  Shell shell = bench(flags, machine, "env -u CUDA_DEVICE_MAX_CONNECTIONS");
  CHECK(json_of(shell).at("gpus").size() == 9);

  Shell chosen = bench(flags, machine, "CUDA_DEVICE_MAX_CONNECTIONS=8");
  CHECK(chosen.wait() != 0);
  CHECK_THAT(chosen.err(), mentions("8 hardware queues"));
}

TEST_CASE("bench replays graphs of two threads on one GPU, by every algorithm and in both modes") {
  Shell shell = bench("all_reduce -t 2 -G 3 --algorithm all --compare-reproducible", "devices=1");
  const json result = json_of(shell);
  CHECK(result.at("graph_replays") == 3);
  CHECK(result.at("wrong") == 0);
  CHECK(result.at("rows").size() > 4);
  for (const json& row : result.at("rows")) CHECK(row.at("sent_bytes") == 96);

  Shell broken = bench("all_reduce -t 2 -G 3", "devices=1,fail:cudaGraphLaunch:3=1");
  CHECK(broken.wait() == 1);
  CHECK_THAT(broken.err(), mentions("launching a graph failed"));
}

TEST_CASE("bench on one GPU handles one rank and no bytes") {
  const std::string name = GENERATE("all_reduce", "sendrecv");
  Shell shell = bench(name + " -b 0 -e 4 -f 4");
  const json result = json_of(shell);
  CHECK(result.at("rows").size() == 2);
  CHECK(result.at("wrong") == 0);
  CHECK(result.at("why_no_nccl") == "there is only one rank");
}

TEST_CASE("bench names what the GPU lacks") {
  const auto [machine, status, message] = GENERATE(table<std::string, int, std::string>({
      {"driver=0", 3, "no usable GPU: there is no NVIDIA driver"},
      {"devices=0", 3, "cudaErrorNoDevice"},
      {"memory=200000000", 1, "device memory for a buffer of --maxbytes"},
  }));
  INFO(machine);
  Shell shell = bench("all_reduce --nccl off -b 256M -e 256M" + ranks(2), machine);
  CHECK(shell.wait() == status);
  CHECK_THAT(shell.err(), mentions(message));
  CHECK(shell.err().find('\n') + 1 == shell.err().size());
  CHECK_FALSE(shell.has_file("out.json"));
}

TEST_CASE("bench finds an NCCL by itself, and fails if its results are wrong") {
  Shell shell = bench("all_gather --algorithm ring,direct" + ranks(2), "devices=2",
                      "LD_LIBRARY_PATH='" IDLE_NCCL_DIR "'");
  const json result = json_of(shell, 1);
  CHECK(result.at("nccl").at("name") == "NCCL 2.99.1");
  CHECK(result.at("wrong") == 0);
  // Of 24 elements on each rank, its own 12 are already there in place.
  CHECK(result.at("rows").at(1).at("out_of_place_nccl_wrong") == 48);
  CHECK(result.at("rows").at(1).at("nccl_wrong") == 24);
  CHECK_THAT(shell.err(), mentions("72 wrong elements from NCCL 2.99.1"));
}

TEST_CASE("bench goes on without an NCCL that it cannot use, unless that was named") {
  const std::string idle = "LD_LIBRARY_PATH='" IDLE_NCCL_DIR "'";
  Shell refusing = bench("reduce" + ranks(2), "devices=2", idle + " IDLE_NCCL_REFUSES=1");
  CHECK(json_of(refusing).at("why_no_nccl") == "ncclCommInitRank: it refuses");

  Shell uneven = bench("gather_v" + ranks(2), "devices=2", idle);
  CHECK(json_of(uneven).at("why_no_nccl") == "it has no gather_v");

  for (const std::string file : {"./absent.so", "libm.so.6"}) {
    Shell named = bench("reduce --nccl " + file + ranks(2));
    CHECK(named.wait() == 2);
    CHECK_THAT(named.err(), mentions("ringfold: --nccl: ") && mentions(file));
  }
}

#ifdef ADAPTER_DIR

TEST_CASE("bench times and checks each of NCCL's calls, with the adapter standing in") {
  const std::string name = GENERATE("all_reduce -G 2", "reduce", "broadcast", "reduce_scatter",
                                    "all_gather", "gather", "scatter", "all_to_all", "sendrecv");
  INFO(name);
  Shell shell =
      bench(name + " -r 1 --plot out.svg --nccl '" ADAPTER_DIR "/libnccl.so.2'" + ranks(3));
  const json result = json_of(shell);
  CHECK(result.at("nccl").at("name") == "ringfold's own NCCL adapter");
  const json& row = result.at("rows").at(0);
  CHECK(row.at("out_of_place_nccl_wrong") == 0);
  CHECK_THAT(shell.out(), mentions("adapter out-of-place") && !mentions("Beside NCCL"));
  REQUIRE(row.contains("nccl_wrong") == (name != "all_to_all"));
  if (name == "all_to_all") return;
  CHECK(row.at("nccl_wrong") == 0);
  CHECK(row.at("nccl_time_ratio") ==
        row.at("time_us").get<double>() / row.at("nccl_time_us").get<double>());
  CHECK_THAT(shell.file("out.svg"), mentions("own NCCL adapter</text>"));
}

TEST_CASE("bench gives NCCL the types and operations that it has, and no others") {
  Shell shell =
      bench("all_reduce -n 1 -d all -o all --nccl '" ADAPTER_DIR "/libnccl.so.2'" + ranks(2));
  const json result = json_of(shell);
  CHECK(result.at("wrong") == 0);
  int compared = 0;
  for (const json& row : result.at("rows")) compared += row.contains("nccl_wrong") ? 1 : 0;
  CHECK(compared == 10 * 5);
}

TEST_CASE("bench does not take the adapter for NVIDIA's library") {
  Shell shell = bench("all_reduce" + ranks(2), "devices=2", "LD_LIBRARY_PATH='" ADAPTER_DIR "'");
  CHECK(json_of(shell).at("nccl").is_null());
  CHECK_THAT(shell.out(), mentions("libnccl.so.2 is ringfold's own adapter"));
}

#endif
