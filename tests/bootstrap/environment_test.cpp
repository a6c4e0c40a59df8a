// Reading the environment. Each case sets its variables in a process of its own.

#include <fmt/core.h>

#include <cstdlib>
#include <sstream>

#include "bootstrap/launcher.hpp"
#include "tests/bootstrap/jobs.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

// Joins with an environment of just these "NAME=value" words.
std::unique_ptr<Exchange> join_with(const std::string& assignments) {
  clearenv();
  std::istringstream words(assignments);
  for (std::string word; words >> word;) {
    const std::size_t equals = word.find('=');
    setenv(word.substr(0, equals).c_str(), word.substr(equals + 1).c_str(), 1);
  }
  return detail::join_from_environment(kPatient);
}

}  // namespace

TEST_CASE("a job of one rank needs no variable and opens nothing") {
  const std::string variables =
      GENERATE("", "RANK= WORLD_SIZE=", "WORLD_SIZE=1", "RANK=0 WORLD_SIZE=1",
               "RANK=0 WORLD_SIZE=1 MASTER_ADDR=[unused] MASTER_PORT=0", "PMI_SIZE=1 PMI_RANK=0",
               "OMPI_COMM_WORLD_SIZE=1 SLURM_STEP_NUM_TASKS=4");
  CAPTURE(variables);
  check_ranks(1, Ranks::processes, [&](int) {
    const auto descriptors = Resources::now().descriptors;
    const auto exchange = join_with(variables);
    EXPECT(exchange->rank() == 0 && exchange->size() == 1);
    EXPECT(exchange->host_address() == "127.0.0.1");
    check_rounds(*exchange);
    EXPECT(Resources::now().descriptors == descriptors);
  });
}

TEST_CASE("rank and size come from the variables, or else from the launcher") {
  // Each ends with the name that takes the rank.
  const std::string variables = GENERATE(
      "WORLD_SIZE=3 RANK", "OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_RANK", "PMI_SIZE=3 PMI_RANK",
      "SLURM_STEP_NUM_TASKS=3 SLURM_PROCID", "WORLD_SIZE=3 PMI_SIZE=3 PMI_RANK", "PMI_SIZE=3 RANK",
      "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 WORLD_SIZE=3 RANK",
      "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_RANK");
  CAPTURE(variables);
  const ReservedPort port;
  check_ranks(3, Ranks::processes, [&](int rank) {
    for (int job = 0; job < 2; ++job) {
      const auto exchange = join_with(fmt::format("MASTER_ADDR=localhost MASTER_PORT={} {}={}",
                                                  port.number(), variables, rank));
      EXPECT(exchange->rank() == rank && exchange->size() == 3);
      check_rounds(*exchange);
    }
  });
}

TEST_CASE("a step of Slurm meets on its first node") {
  CHECK(detail::first_of_host_list("a[07-09,12],b3") == "a07");
  CHECK(detail::first_of_host_list("b3,a[07-09]") == "b3");
  CHECK(detail::first_of_host_list("rack[2,4]-n[5]x") == "rack2-n5x");
  CHECK(detail::first_of_host_list("a[7") == "a7");
}

TEST_CASE("two steps of Slurm that chance on one port have different tokens") {
  check_ranks(1, Ranks::processes, [](int) {
    const auto master_of = [](const char* job, const char* step) {
      setenv("SLURM_STEP_NODELIST", "n[1-2]", 1);
      setenv("SLURM_JOB_ID", job, 1);
      setenv("SLURM_STEP_ID", step, 1);
      return detail::slurm_master().value();
    };
    unsetenv("MASTER_PORT");
    EXPECT(master_of("7", "101").port == master_of("8", "0").port);
    EXPECT(master_of("7", "101").token != master_of("8", "0").token);
    setenv("MASTER_PORT", "1234", 1);
    EXPECT(master_of("8", "0").port == 1234);
  });
}

TEST_CASE("a bad environment is refused, naming the variable") {
  const std::string job = "RANK=1 WORLD_SIZE=2 ";
  const std::string at_loopback = job + "MASTER_ADDR=127.0.0.1 ";
  const std::pair<std::string, std::string> cases[] = {
      {"RANK=0", "RANK is set but WORLD_SIZE is not"},
      {"MASTER_ADDR=127.0.0.1", "MASTER_ADDR is set but WORLD_SIZE is not"},
      {"WORLD_SIZE=2", "WORLD_SIZE is set but RANK is not"},
      {"WORLD_SIZE=2 PMI_SIZE=4 PMI_RANK=1", "WORLD_SIZE is set but RANK is not"},
      {job, "MASTER_ADDR is not"},
      {at_loopback, "MASTER_PORT is not"},
      {"RANK=0 WORLD_SIZE=two", "WORLD_SIZE is \"two\""},
      {"RANK=0 WORLD_SIZE=0", "WORLD_SIZE is \"0\""},
      {"RANK=0 WORLD_SIZE=99999999999", "from 1 to 65536"},
      {"RANK=2 WORLD_SIZE=2", "RANK is \"2\", but must be a whole number from 0 to 1"},
      {"RANK=-1 WORLD_SIZE=2", "RANK is \"-1\""},
      {"RANK=1.0 WORLD_SIZE=2", "RANK is \"1.0\""},
      {"RANK=1 WORLD_SIZE=1", "RANK is \"1\""},
      {at_loopback + "MASTER_PORT=0", "MASTER_PORT is \"0\""},
      {at_loopback + "MASTER_PORT=65536", "from 1 to 65535"},
      {at_loopback + "MASTER_PORT=http", "MASTER_PORT is \"http\""},
      // In brackets it must be numeric, so no name server is asked.
      {job + "MASTER_ADDR=[nowhere] MASTER_PORT=1", "cannot resolve \"[nowhere]\""},
      {"WORLD_SIZE=1 RANK=0 OMPI_COMM_WORLD_SIZE=2", "unrelated jobs"},
      {"SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0", "need MASTER_ADDR and MASTER_PORT"},
      {job + "PMI_SIZE=3 PMI_RANK=1", "WORLD_SIZE is 2 but a PMI launcher started 3"},
      {"PMI_SIZE=2 PMI_RANK=1 PMI_FD=999", "PMI_FD is 999, which is no open socket"},
      {"PMI_SIZE=2", "PMI_RANK is \"\""},
      {"PMI_SIZE=many", "PMI_SIZE is \"many\""},
  };
  for (const auto& each : cases) {
    CAPTURE(each.first);
    check_ranks(1, Ranks::processes, [&](int) {
      expect_error(ErrorCode::invalid_setting, each.second, [&] { join_with(each.first); });
    });
  }
}

}  // namespace ringfold::test
