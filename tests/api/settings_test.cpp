// Options and RINGFOLD_* variables. A test that sets a variable does so in a process of its own.

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "tests/api/checks.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

void in_own_process(const std::function<void()>& body) {
  check_ranks(1, Ranks::processes, [&](int) { body(); });
}

Communicator start_alone(const Options& options = {}) {
  MemoryStore store;
  return Context::from_store(store, 0, 1, options).world();
}

std::string written_to(int descriptor, const std::function<void()>& body) {
  const int saved = dup(descriptor);
  const int file = memfd_create("captured", 0);
  dup2(file, descriptor);
  body();
  std::fflush(nullptr);
  dup2(saved, descriptor);
  std::string text(1 << 16, '\0');
  text.resize(pread(file, text.data(), text.size(), 0));
  close(file);
  close(saved);
  return text;
}

bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

TEST_CASE("a bad variable is refused with the valid values") {
  struct Bad {
    const char* name;
    const char* value;
    const char* valid;
  };
  const Bad all[] = {{"RINGFOLD_TRANSPORT", "pigeon", "auto, shm"},
                     {"RINGFOLD_ALGORITHM", "rings", "two_shot"},
                     {"RINGFOLD_REPRODUCIBLE", "2", "0, 1"},
                     {"RINGFOLD_SINGLE_COPY", "o", "auto, on, off"},
                     {"RINGFOLD_ISA", "mmx", "auto"},
                     {"RINGFOLD_LOG", "loud", "off, warn"},
                     {"RINGFOLD_TIMEOUT", "0", "500ms"},
                     {"RINGFOLD_TIMEOUT", "-3", "500ms"},
                     {"RINGFOLD_TIMEOUT", "nan", "500ms"},
                     {"RINGFOLD_TIMEOUT", "5 days", "500ms"},
                     {"RINGFOLD_TIMEOUT", "ms", "500ms"}};
  for (const Bad& bad : all) {
    in_own_process([&] {
      set_variable(bad.name, bad.value);
      const std::string quoted = fmt::format("{} is \"{}\"", bad.name, bad.value);
      expect_error(ErrorCode::invalid_setting, quoted, [] { start_alone(); });
      expect_error(ErrorCode::invalid_setting, bad.valid, [] { info(); });
    });
  }
}

TEST_CASE("a bad option is refused by its name, before any rank is awaited") {
  const std::pair<Options, std::string> all[] = {{{.transport = "pigeon"}, "the transport option"},
                                                 {{.algorithm = "rings"}, "the algorithm option"},
                                                 {{.timeout = 0ms}, "the timeout option"},
                                                 {{.timeout = -5ms}, "the timeout option"},
                                                 {{.single_copy = "2"}, "the single_copy option"}};
  for (const auto& bad : all) {
    MemoryStore store;
    const Options options = on_loopback(bad.first);
    expect_error(ErrorCode::invalid_setting, bad.second,
                 [&] { Context::from_store(store, 0, 2, options); });
    expect_error(ErrorCode::invalid_setting, bad.second, [&] { UniqueId::create(options); });
  }
  expect_error(ErrorCode::invalid_setting, "no_such_if",
               [] { UniqueId::create({.interface_name = "no_such_if"}); });
}

TEST_CASE("values are taken in any letter case, and a call overrides an option a variable") {
  MemoryStore first;
  MemoryStore second;
  check_ranks(2, Ranks::processes, [&](int rank) {
    set_variable("RINGFOLD_TRANSPORT", "Tcp");
    set_variable("RINGFOLD_ALGORITHM", " TWO-shot ");
    set_variable("RINGFOLD_REPRODUCIBLE", "True");
    set_variable("RINGFOLD_SINGLE_COPY", "OFF");
    set_variable("RINGFOLD_ISA", "Auto");
    set_variable("RINGFOLD_LOG", "");
    Communicator plain = Context::from_store(first, rank, 2, on_loopback()).world();
    const CallReport report = check_sum(plain, 1);
    EXPECT(report.transport == "tcp" && report.algorithm == "two_shot");
    expect_error(ErrorCode::invalid_argument, "reproducible",
                 [&] { check_sum(plain, 1, {.algorithm = "ring"}); });

    const Options options{.transport = "SHM", .algorithm = "Tree", .reproducible = false};
    Communicator chosen = Context::from_store(second, rank, 2, on_loopback(options)).world();
    EXPECT(check_sum(chosen, 1).transport == "shm" && check_sum(chosen, 1).algorithm == "tree");
    EXPECT(check_sum(chosen, 1, {.algorithm = "RING"}).algorithm == "ring");
    EXPECT(check_sum(chosen, 1, {.algorithm = "Auto"}).algorithm == "one_shot");
  });
}

TEST_CASE("a timeout may be typed in several units") {
  for (const char* text : {"50ms", "0.05", "0.05 S", "0.001min", "2e-5H"}) {
    in_own_process([&] {
      set_variable("RINGFOLD_TIMEOUT", text);
      MemoryStore store;
      expect_blame(ErrorCode::timeout, 1, "",
                   [&] { Context::from_store(store, 0, 2, {.interface_name = "lo"}); });
    });
  }
  for (const char* text : {"Never", "1e30"}) {
    in_own_process([&] {
      set_variable("RINGFOLD_TIMEOUT", text);
      Communicator world = start_alone();
      check_sum(world, 1);
    });
  }
}

TEST_CASE("an unknown variable gets a warning with the nearest setting") {
  in_own_process([] {
    set_variable("RINGFOLD_ALGORYTHM", "ring");
    set_variable("RINGFOLD_timeout", "5");
    const std::string warnings = written_to(STDERR_FILENO, [] { start_alone(); });
    EXPECT(holds(warnings, "RINGFOLD_ALGORYTHM") && holds(warnings, "is RINGFOLD_ALGORITHM"));
    EXPECT(holds(warnings, "RINGFOLD_timeout") && holds(warnings, "is RINGFOLD_TIMEOUT"));
    set_variable("RINGFOLD_LOG", "off");
    EXPECT(written_to(STDERR_FILENO, [] { start_alone(); }).empty());
  });
}

TEST_CASE("the library is silent by default, and never writes to stdout") {
  MemoryStore quiet;
  MemoryStore verbose;
  check_ranks(2, Ranks::processes, [&](int rank) {
    const auto job = [&](Store& store) {
      Communicator world = Context::from_store(store, rank, 2, on_loopback()).world();
      check_sum(world, 1);
    };
    EXPECT(written_to(STDERR_FILENO, [&] { job(quiet); }).empty());
    set_variable("RINGFOLD_LOG", "debug");
    const std::string log = written_to(
        STDERR_FILENO, [&] { EXPECT(written_to(STDOUT_FILENO, [&] { job(verbose); }).empty()); });
    EXPECT(holds(log, "shm") && holds(log, "call 1"));
  });
}

TEST_CASE("info shows what the settings allow") {
  in_own_process([] {
    set_variable("RINGFOLD_REPRODUCIBLE", "1");
    const Info found = info();
    for (const FeatureInfo& algorithm : found.algorithms) {
      EXPECT(algorithm.available == is_direct(algorithm.name) && !algorithm.detail.empty());
    }
    const auto setting =
        std::find_if(found.settings.begin(), found.settings.end(),
                     [](const SettingInfo& each) { return each.name == "RINGFOLD_REPRODUCIBLE"; });
    EXPECT(setting != found.settings.end() && setting->value == "1" && !setting->is_default);
  });
}

}  // namespace
}  // namespace ringfold::test
