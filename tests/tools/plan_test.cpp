#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "plan_units.hpp"
#include "shell.hpp"
#include "tests/support/catch.hpp"

using nlohmann::json;
using ringfold::test::Shell;

namespace {

struct Output {
  std::string text;
  json document;

  bool says(const std::string& words) const { return text.find(words) != std::string::npos; }
  double memory(int stage) const { return document.at("memory").at(stage).at("bytes"); }

  const json& row(const json& algorithm) const {
    const json& rows = document.at("rows");
    const auto found = std::find_if(rows.begin(), rows.end(), [&](const json& one) {
      return one.at("algorithm") == algorithm;
    });
    REQUIRE(found != rows.end());
    return *found;
  }
  const json& chosen() const { return row(document.at("auto")); }
};

Output plan(const std::string& flags) {
  Shell shell("ringfold plan --json out.json " + flags);
  const int status = shell.wait();
  INFO(shell.err());
  REQUIRE(status == 0);
  return {shell.out(), json::parse(shell.file("out.json"))};
}

bool near(double value, double expected, double tolerance = 1e-9) {
  return std::abs(value - expected) <= tolerance * expected;
}

}  // namespace

TEST_CASE("plan: 7 billion fp16 parameters at 200 Gbit/s move 28 GB a rank in 1.1 s") {
  const Output output =
      plan("--hosts 256 --network-speed 200Gbit/s --network-latency 5us --parameters 7B");
  INFO(output.text);
  for (const json& row : {output.row("ring"), output.chosen()}) {
    CHECK(near(row.at("sent_bytes"), 28e9, 0.01));
    CHECK(near(row.at("sent_bytes"), output.document.at("bound_bytes")));
    CHECK(near(row.at("time_us"), 1.1e6, 0.03));
  }
  CHECK(output.document.at("prediction") == true);
  CHECK(output.says("is a prediction"));
  CHECK(output.says("1.12 s"));
  CHECK(output.says("* " + output.document.at("auto").get<std::string>()));
}

TEST_CASE("plan gives the published memory of mixed-precision Adam") {
  CHECK(plan("--hosts 8 --parameters 1.5e9").memory(0) == 24e9);
  const Output output = plan("--hosts 8 --ranks-per-host 8 --parameters 7.5b");
  CHECK(output.memory(0) == 120e9);
  CHECK(near(output.memory(1), 31.4e9, 0.002));
  CHECK(near(output.memory(2), 16.6e9, 0.003));
  CHECK(output.memory(3) == 1.875e9);
  CHECK(output.says("120 GB"));
  CHECK(output.says("31.4 GB"));
}

TEST_CASE("plan's memory follows the type and the optimizer") {
  const Output adam = plan("--hosts 4 --parameters 1M --datatype fp32");
  CHECK(adam.document.at("bytes") == 4'000'000);
  CHECK(adam.memory(1) == 10e6);
  CHECK(plan("--hosts 4 --parameters 1M -d fp32 --optimizer-bytes 0").memory(1) == 8e6);
  CHECK(plan("--hosts 4 --bytes 1M").document.at("memory").empty());
}

TEST_CASE("on slow links plan's ring takes as long as the bound's bytes") {
  for (const int hosts : {2, 3, 8, 16}) {
    CAPTURE(hosts);
    const Output output =
        plan("--network-speed 100mbit --bytes 8M --hosts " + std::to_string(hosts));
    const double wire_us = 2.0 * (hosts - 1) / hosts * (8 << 20) / 12.5;
    CHECK(near(output.row("ring").at("time_us"), wire_us, 0.01));
    CHECK(near(output.chosen().at("time_us"), wire_us, 0.01));
  }
}

TEST_CASE("plan's efficiency is the share of a step spent computing") {
  // The call takes one second.
  const std::string flags = "--hosts 2 --network-speed 1GiB/s --bytes 1G --compute-time ";
  for (const auto& [time, serial, overlapped] :
       {std::tuple{"3s", 0.75, 1.0}, std::tuple{"250ms", 0.2, 0.25}}) {
    const json row = plan(flags + time).row("ring");
    CHECK(near(row.at("efficiency"), serial, 0.001));
    CHECK(near(row.at("overlapped_efficiency"), overlapped, 0.001));
  }
}

TEST_CASE("plan's choice follows the links and the type") {
  const auto choice = [](const std::string& flags) { return plan(flags).document.at("auto"); };
  CHECK(choice("--hosts 16 --bytes 64K --network-latency 10ms") == "recursive_doubling");
  CHECK(choice("--hosts 16 --bytes 64K --network-speed 100mbit") == "circulant");
  CHECK(choice("--ranks-per-host 64 --parameters 1B") == "two_shot");
  CHECK(choice("--hosts 16 --ranks-per-host 8 --parameters 7B --network-speed 200Gbit/s "
               "--network-latency 5us --local-speed 300GB/s") == "hierarchical");
}

TEST_CASE("no algorithm of any collective beats plan's bounds, from 1 to 16384 ranks") {
  const std::string cluster = GENERATE("--hosts 1", "--hosts 3 --ranks-per-host 4",
                                       "--hosts 2048 --ranks-per-host 8", "--hosts 16384");
  for (const std::string collective : {"all_reduce", "reduce_scatter", "all_gather", "broadcast",
                                       "reduce", "gather", "scatter", "all_to_all", "barrier"}) {
    std::string flags = cluster;
    flags.append(" --collective ").append(collective);
    const Output output = plan(collective == "barrier" ? flags : flags + " --bytes 3G");
    INFO(output.text);
    CHECK(output.chosen().at("time_us") >= 0);
    for (const json& row : output.document.at("rows")) {
      CHECK(row.at("sent_bytes") >= output.document.at("bound_bytes"));
      CHECK(row.at("host_bytes") >= output.document.at("host_bound_bytes"));
    }
  }
}

TEST_CASE("plan reads quantities as people write them") {
  using namespace ringfold::cli;
  for (const char* text : {"200Gbit/s", "200gbit", "200 GBit/s", "25GB/s", "25gbyte/s", "2e11bit"})
    CHECK(parse_speed("speed", text) == 25e9);
  CHECK(parse_speed("speed", "2MiB/s") == 2 << 20);
  for (const char* text : {"5us", "5 µs", "5000NS", "0.005ms", "5e-6s"})
    CHECK(near(parse_duration("time", text), 5e-6));
  for (const char* text : {"1.1B", "1.1b", "1.1e9", "1100M", "1100000000"})
    CHECK(parse_count("count", text) == 1'100'000'000);
  CHECK(format_decimal(999.7e6, "B") == "1 GB");
  CHECK(format_duration(0.9999) == "1 s");
}

TEST_CASE("plan refuses bad input with one line") {
  const std::string good = "--hosts 2 --bytes 1M ";
  const std::pair<std::string, std::string> cases[] = {
      {"--bytes 1M", "--hosts"},
      {"--hosts 2", "either --bytes or --parameters"},
      {good + "--parameters 7B", "either --bytes or --parameters"},
      {good + "--hosts 0", "--hosts: '0'"},
      {good + "--hosts 16384 --ranks-per-host 16384", "the most is 16384"},
      {good + "--network-speed 200G", "bits or bytes"},
      {good + "--network-speed 25gb/s", "bits or bytes"},
      {good + "--local-speed 100mbps", "bits or bytes"},
      {good + "--network-speed 0Gbit/s", "from 1B/s"},
      {good + "--network-speed 1e999Gbit/s", "from 1B/s"},
      {good + "--network-speed nanGbit/s", "not a speed"},
      {good + "--reduce-speed 3furlongs", "not a speed"},
      {good + "--network-latency 5", "not a time"},
      {good + "--local-latency=-5us", "from 0"},
      {good + "--compute-time 0s", "above 0"},
      {good + "--bytes 2E", "the most is"},
      {good + "--bytes 99E", "too large"},
      {good + "--datatype all", "not one type"},
      {good + "--collective scan", "all_reduce"},
      {good + "--collective barrier", "neither"},
      {good + "--optimizer-bytes 8", "needs --parameters"},
      {"--hosts 2 --parameters 1e30", "from 1 to 1e15"},
      {"--hosts 2 --parameters 7.5", "whole number"},
      {"--hosts 2 --parameters 7GB", "not a count"}};
  for (const auto& [flags, words] : cases) {
    Shell shell("ringfold plan " + flags);
    const int status = shell.wait();
    const std::string error = shell.err();
    CAPTURE(flags, error);
    CHECK(status == 2);
    CHECK(error.find(words) != std::string::npos);
    CHECK(std::count(error.begin(), error.end(), '\n') == 1);
    CHECK(shell.out().empty());
  }
}

TEST_CASE("plan shows no algorithm below the bound, even for one element") {
  const Output output = plan("--hosts 4 --bytes 4");
  CHECK(output.row("ring").at("sent_bytes") == 8);
  CHECK(output.row("ring").at("host_bytes") == 8);
}
