#include <cmath>
#include <nlohmann/json.hpp>

#include "shell.hpp"
#include "tests/support/catch.hpp"

using nlohmann::json;
using ringfold::test::Shell;

namespace {

// Runs a script that must succeed and write out.json.
json json_of(Shell& shell) {
  const int status = shell.wait();
  INFO(shell.err());
  REQUIRE(status == 0);
  return json::parse(shell.file("out.json"));
}

}  // namespace

TEST_CASE("bench shows the ring meeting the bound beside the tree") {
  const std::string transport = GENERATE("shm", "tcp");
  Shell shell(
      "ringfold bench all_reduce --ranks 3 -b 12K -e 3M -f 16 -n 2 -w 1 -g 1 -t 1 "
      "--algorithm Ring,tree --json out.json --plot out.svg --transport " +
      transport);
  const json rows = json_of(shell).at("rows");
  REQUIRE(rows.size() == 6);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const json& row = rows[i];
    const int bytes = 12288 << (i / 2 * 4);
    const double algbw = row.at("algbw_gbs");
    CHECK(row.at("bytes") == bytes);
    CHECK(row.at("algorithm") == (i % 2 == 0 ? "ring" : "tree"));
    CHECK(row.at("transport") == transport);
    CHECK(row.at("wrong") == 0);
    CHECK(row.at("out_of_place_wrong") == 0);
    CHECK(row.at("iterations") == 2);
    CHECK(row.at("bound_bytes") == bytes / 3 * 4);
    CHECK(row.at("sent_bytes") >= row.at("bound_bytes"));
    if (i % 2 == 0) CHECK(row.at("sent_bytes") == row.at("bound_bytes"));
    CHECK(std::abs(algbw * row.at("time_us").get<double>() * 1e3 / bytes - 1) < 1e-9);
    CHECK(std::abs(row.at("busbw_gbs").get<double>() / algbw - 4.0 / 3) < 1e-9);
  }
  CHECK_THAT(shell.out(), mentions("# Out of bounds values : 0 OK\n# Avg bus bandwidth"));
  CHECK_THAT(shell.file("out.svg"), mentions(">ring</text>") && mentions(">tree</text>"));
  CHECK(shell.err().empty());
}

TEST_CASE("bench joins its launcher's job, and checks every type and operation") {
  Shell shell(
      "ringfold run --ranks 3 -- ringfold bench all_reduce -b 9K -e 9K -n 1 -w 0 -d all -o all "
      "--json out.json");
  const json result = json_of(shell);
  CHECK(result.at("ranks") == 3);
  CHECK(result.at("rows").size() == 8 * 9 + 4 * 6 + 7);
  CHECK(result.at("wrong") == 0);
}

TEST_CASE("bench checks every collective, by every algorithm and from every root") {
  // A name, whether it has shares, and whether it has a root.
  const auto [name, shares, rooted] = GENERATE(table<std::string, bool, bool>({
      {"all_reduce", false, false},
      {"reduce", false, true},
      {"broadcast", false, true},
      {"reduce_scatter", true, false},
      {"reduce_scatter_v", true, false},
      {"all_gather", true, false},
      {"all_gather_v", true, false},
      {"gather", true, true},
      {"gather_v", true, true},
      {"scatter", true, true},
      {"scatter_v", true, true},
      {"alltoall", true, false},
      {"all_to_all_v", true, false},
      {"sendrecv", false, false},
  }));
  const int ranks = GENERATE(1, 3, 4);
  INFO(name << " on " << ranks << " ranks");
  Shell shell("ringfold bench " + name +
              " -b 48 -e 768K -f 128 -n 1 -w 0 -r -1 -o mulsum --algorithm all,auto --json "
              "out.json --ranks " +
              std::to_string(ranks));
  const json result = json_of(shell);
  CHECK(result.at("wrong") == 0);
  CHECK(result.at("rows").back().at("root") == (rooted ? ranks - 1 : -1));
  CHECK(result.at("rows").back().at("bytes") == 768 << 10);

  const double others = (ranks - 1.0) / ranks;
  const double factor = name == "all_reduce" ? 2 * others : shares ? others : 1;
  for (const json& row : result.at("rows")) {
    INFO(row);
    const int bytes = row.at("bytes");
    CHECK(row.at("count") == bytes / 4 / (shares ? ranks : 1));
    CHECK(row.at("op") ==
          (name.find("reduce") != std::string::npos ? "premultiplied_sum" : "none"));
    CHECK(row.at("in_place") == (name != "sendrecv"));
    CHECK(row.at("wrong") == 0);
    CHECK(row.at("out_of_place_wrong") == 0);
    CHECK(std::abs(row.at("busbw_gbs").get<double>() / row.at("algbw_gbs").get<double>() - factor) <
          1e-9);
    CHECK(row.at("sent_bytes") >= row.at("bound_bytes"));
    if (ranks == 1 || name.ends_with("_v")) continue;
    CHECK(row.at("bound_bytes") ==
          (name == "gather" ? bytes / ranks : std::lround(bytes * factor)));
    if (row.at("algorithm") == "direct" && shares)
      CHECK(row.at("sent_bytes") == row.at("bound_bytes"));
  }
}

TEST_CASE("bench times a barrier once, whatever the sizes") {
  const std::string ranks = GENERATE("1", "3", "4");
  Shell shell("ringfold bench barrier -n 2 -d all --json out.json --ranks " + ranks);
  const json rows = json_of(shell).at("rows");
  REQUIRE(rows.size() == 1);
  CHECK(rows[0].at("bytes") == 0);
  CHECK(rows[0].at("time_us") > 0);
  CHECK(rows[0].at("wrong") == 0);

  Shell plotted("ringfold bench barrier --plot out.svg --ranks " + ranks);
  CHECK(plotted.wait() == 2);
  CHECK_THAT(plotted.err(), mentions("--plot"));
}

TEST_CASE("bench runs the algorithms that info lists for a collective") {
  Shell info("ringfold info --json out.json");
  const json algorithms = json_of(info).at("algorithms");
  std::vector<std::string> listed;
  for (const json& algorithm : algorithms) {
    for (const json& collective : algorithm.at("collectives")) {
      if (collective == "all_gather") listed.push_back(algorithm.at("name"));
    }
  }
  CHECK(listed.size() > 1);
  CHECK_THAT(info.out(), mentions("      for all_reduce"));

  Shell bench("ringfold bench all_gather_v --ranks 2 -e 8 -n 1 --algorithm all --json out.json");
  const json rows = json_of(bench).at("rows");
  std::vector<std::string> run;
  for (const json& row : rows) run.push_back(row.at("algorithm"));
  CHECK(run == listed);
}

TEST_CASE("bench follows RINGFOLD_ALGORITHM in every spelling, unless --algorithm is given") {
  const auto [setting, flag, algorithm] = GENERATE(table<std::string, std::string, std::string>({
      {"two_shot", "", "two_shot"},
      {" TWO-shot ", "", "two_shot"},
      {"twoshot", "", "two_shot"},
      {"two-shot", "--algorithm ring", "ring"},
  }));
  INFO(setting << " " << flag);
  Shell shell("RINGFOLD_ALGORITHM='" + setting +
              "' ringfold bench all_reduce --ranks 2 -e 8 -n 1 --json out.json " + flag);
  const json row = json_of(shell).at("rows").at(0);
  CHECK(row.at("algorithm") == algorithm);
  CHECK(row.at("requested_algorithm") == algorithm);
}

TEST_CASE("bench leaves RINGFOLD_ALGORITHM to the collectives that it serves") {
  Shell shell("RINGFOLD_ALGORITHM=tree ringfold bench scatter --ranks 2 -e 8 -n 1 --json out.json");
  CHECK(json_of(shell).at("rows").at(0).at("requested_algorithm") == "auto");
}

TEST_CASE("bench compares the two modes, with buffers from the allocator") {
  Shell shell(
      "ringfold bench all_reduce --ranks 3 -b 1M -e 1M -n 2 --allocator --compare-reproducible "
      "--algorithm all,auto --json out.json");
  const json result = json_of(shell);
  CHECK(result.at("allocator") == true);
  CHECK(result.at("wrong") == 0);
  const json& rows = result.at("rows");
  CHECK(rows.back().at("reproducible") == true);
  for (std::size_t i = 1; i < rows.size(); ++i) {
    if (rows[i].at("reproducible") == false) continue;
    CHECK(rows[i].at("algorithm") != "ring");
    CHECK(rows[i].at("requested_algorithm") == rows[i - 1].at("requested_algorithm"));
    CHECK(rows[i].at("time_ratio") ==
          rows[i].at("time_us").get<double>() / rows[i - 1].at("time_us").get<double>());
  }
  CHECK_THAT(shell.out(), mentions("mode  ratio\n") && mentions(" ring "));

  Shell alone("ringfold bench reduce --ranks 2 -e 8 --reproducible --algorithm binomial");
  CHECK(alone.wait() == 2);
  CHECK_THAT(alone.err(), mentions("cannot keep the order"));
}

TEST_CASE("bench handles one rank and no bytes, and claims nothing unchecked") {
  Shell shell(
      "echo old >out.json; ringfold bench all_reduce -b 0 -e 8 -c 0 --json out.json --plot "
      "out.svg");
  const json rows = json_of(shell).at("rows");
  REQUIRE(rows.size() == 3);
  CHECK(rows[0].at("bytes") == 0);
  CHECK(rows[0].at("busbw_gbs") == 0);
  CHECK(rows[2].at("wrong").is_null());
  CHECK_THAT(shell.out(), mentions("Out of bounds values : N/A\n"));
  CHECK_THAT(shell.file("out.svg"), mentions("</svg>") && !mentions("nan") && !mentions("inf"));
}

TEST_CASE("bad input to bench gives one error and touches no file") {
  const auto [flags, message] = GENERATE(table<std::string, std::string>({
      {"-b 12Q", "--minbytes: '12Q' is not a size"},
      {"-b 2M -e 1M", "is above --maxbytes"},
      {"-f 1", "--stepfactor: '1'"},
      {"-i 0", "--stepbytes must be"},
      {"-i 1", "raise it"},
      {"-n 0", "--iters: '0'"},
      {"-e 1P", "of memory"},
      {"-d int32 -o avg", "average does not fit int32"},
      {"-r 3", "from 0 to 2"},
      {"-r -2", "from 0 to 2"},
      {"--algorithm all,ring", "goes alone"},
      {"--algorithm ring --compare-reproducible", "cannot keep the order"},
      {"-g 8", "--ngpus must be 1"},
      {"--ranks 0", "--ranks: '0'"},
      {"-t 2", "--ranks 3 is no multiple of --nthreads 2"},
      {"-t 3 -r 3", "from 0 to 2"},
      {"--device tpu", "--device"},
      {"--device cuda --allocator", "gives host memory"},
      {"--device cuda --nccl ''", "--nccl needs a file"},
      {"-G 2", "--cudagraph needs --device cuda"},
      {"--nccl off", "--nccl needs --device cuda"},
      {"--algorithm ring,spiral", "spiral"},
      {"--transport pigeon", "pigeon"},
      {"--plot absent/out.svg", "--plot: cannot write 'absent/out.svg'"},
      {"--plot .", "Is a directory"},
      {"--plot old", "the same file"},
      {"--colour", "--colour"},
  }));
  INFO(flags);
  Shell shell("echo kept >old; ringfold bench all_reduce --ranks 3 --json old --plot new " + flags);
  CHECK(shell.wait() == 2);
  CHECK_THAT(shell.err(), mentions(message));
  CHECK(shell.err().find('\n') + 1 == shell.err().size());
  CHECK(shell.out().empty());
  CHECK(shell.file("old") == "kept\n");
  CHECK_FALSE(shell.has_file("new"));
}

TEST_CASE("bench runs ranks as threads, in one process or in several") {
  const std::string start = GENERATE("ringfold bench -t 4", "ringfold bench --ranks 4 -t 2",
                                     "ringfold run --ranks 2 -- ringfold bench -t 2");
  INFO(start);
  Shell shell("RINGFOLD_IFNAME=lo " + start +
              " all_gather -b 4K -e 4K -n 2 --compare-reproducible --json out.json");
  const json result = json_of(shell);
  CHECK(result.at("ranks") == 4);
  CHECK(result.at("device") == "cpu");
  CHECK(result.at("wrong") == 0);
  CHECK(result.at("rows").at(1).at("sent_bytes") == 3 << 10);
}

TEST_CASE("one thread's failure ends the threads that wait for it") {
  Shell shell("ringfold bench all_reduce -t 3 -e 8 >/dev/full");
  CHECK(shell.wait() == 1);
  CHECK_THAT(shell.err(), mentions("No space left"));
  CHECK(shell.err().find('\n') + 1 == shell.err().size());
}

TEST_CASE("bench says that there is no GPU, and exits with 3") {
  const std::string ranks = GENERATE("", "--ranks 2", "-t 2");
  Shell shell("CUDA_VISIBLE_DEVICES= ringfold bench all_reduce --device cuda --json out " + ranks);
  CHECK(shell.wait() == 3);
  CHECK_THAT(shell.err(), mentions("ringfold: --device cuda: no usable GPU: "));
  CHECK(shell.err().find('\n') + 1 == shell.err().size());
  CHECK(shell.out().empty());
  CHECK_FALSE(shell.has_file("out"));
}

TEST_CASE("bench refuses to start ranks from within a job") {
  Shell shell("ringfold run --ranks 2 -- ringfold bench all_reduce --ranks 2");
  CHECK(shell.wait() == 2);
  CHECK_THAT(shell.err(), mentions("WORLD_SIZE is 2"));
}

TEST_CASE("bench refuses to start ranks from each task of a Slurm step") {
  const std::string bench =
      "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 ringfold bench all_reduce --ranks 2 -e 8 -n 1";
  Shell task("unset SLURM_PTY_PORT; " + bench);
  CHECK(task.wait() == 2);
  CHECK_THAT(task.err(), mentions("SLURM_STEP_NUM_TASKS is 4"));

  for (const std::string only_once : {"SLURM_PTY_PORT=1 ", "OMPI_COMM_WORLD_SIZE=1 "}) {
    INFO(only_once);
    CHECK(Shell(only_once + bench).wait() == 0);
  }
}

TEST_CASE("bench counts the memory of all of Slurm's tasks on a host") {
  Shell shell("SLURM_STEP_TASKS_PER_NODE='4(x2)' ringfold bench all_reduce -e 1P");
  CHECK(shell.wait() == 2);
  CHECK_THAT(shell.err(), mentions("8 buffers of 1 PiB"));
}

TEST_CASE("a stray RANK does not stop bench from writing its results") {
  Shell shell("RANK=3 ringfold bench all_reduce --ranks 2 -e 8 -n 1 --json out.json");
  CHECK(json_of(shell).at("ranks") == 2);
}

TEST_CASE("output that is lost is a failure") {
  Shell table("ringfold bench all_reduce --ranks 2 -e 8 >/dev/full");
  CHECK(table.wait() == 1);
  CHECK_THAT(table.err(), mentions("No space left"));

  Shell file("ringfold bench all_reduce --ranks 2 -e 8 --json /dev/full");
  CHECK(file.wait() == 1);
  CHECK_THAT(file.err(), mentions("No space left"));
}

TEST_CASE("info shows the build and its settings") {
  Shell shell("RINGFOLD_ALGORITHM=tree ringfold info --json out.json");
  const json info = json_of(shell);
  CHECK_THAT(shell.out(), mentions(info.at("instruction_set")) && mentions("tcp") &&
                              mentions("cuda") && mentions("RINGFOLD_ALGORITHM=tree\n"));
  for (const char* list : {"transports", "algorithms", "settings"}) {
    CHECK(info.at(list).at(0).contains("name"));
  }

  Shell bad("RINGFOLD_TRANSPORT=pigeon ringfold info");
  CHECK(bad.wait() == 2);
  CHECK_THAT(bad.err(), mentions("pigeon"));
}
