#include "tests/api/checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "tests/support/catch.hpp"

namespace ringfold::test {

std::vector<Options> all_paths() {
  return {{.transport = "shm", .single_copy = "off"},
          {.transport = "shm", .single_copy = "on"},
          {.transport = "shm", .single_copy = "auto"},
          {.transport = "tcp"}};
}

std::string describe(const Options& options) {
  return fmt::format("transport \"{}\", single copy \"{}\", algorithm \"{}\"", options.transport,
                     options.single_copy, options.algorithm);
}

std::vector<std::string> all_algorithms() {
  std::vector<std::string> names;
  for (const AlgorithmInfo& algorithm : info().algorithms) {
    const std::vector<std::string>& served = algorithm.collectives;
    if (std::count(served.begin(), served.end(), "all_reduce") != 0)
      names.push_back(algorithm.name);
  }
  names.emplace_back("auto");
  return names;
}

bool is_direct(std::string_view algorithm) {
  return algorithm == "direct" || algorithm == "one_shot" || algorithm == "two_shot";
}

void check_job(int size, const Options& options, const std::function<void(Communicator&)>& body,
               Ranks kind) {
  INFO(fmt::format("{} ranks, {}, seed {}", size, describe(options), seed()));
  const std::string failures = run_job(size, options, body, kind);
  INFO(failures);
  REQUIRE(failures.empty());
}

void check_job_staying(int size, const Options& options,
                       const std::function<void(Communicator&)>& body) {
  SharedCount ended;
  check_job(size, options, [&](Communicator& world) {
    try {
      body(world);
    } catch (...) {
      ended.add();
      throw;
    }
    ended.meet(size);
  });
}

void check_ranks(int size, Ranks kind, const std::function<void(int)>& body) {
  const std::string failures = run_ranks(size, kind, body);
  INFO(failures);
  REQUIRE(failures.empty());
}

Error expect_blame(ErrorCode code, int culprit, std::string_view text,
                   const std::function<void()>& call) {
  Error error = expect_error(code, text, call);
  if (error.culprit() != culprit ||
      !std::string_view(error.what()).starts_with(fmt::format("rank {} ", culprit))) {
    throw std::logic_error(fmt::format("expected blame on {}, got: {}", culprit, error.what()));
  }
  return error;
}

Terms::Terms(const Communicator& world, std::size_t count, std::uint32_t salt)
    : values(count), ranks_(world.size()), salt_(salt) {
  const std::uint32_t factor = world.rank() + 1;
  for (std::uint32_t i = 0; i < count; ++i) values[i] = factor * (i + 1) + salt;
}

bool Terms::are_summed() const {
  const std::uint32_t factor = ranks_ * (ranks_ + 1) / 2;
  for (std::uint32_t i = 0; i < values.size(); ++i) {
    if (values[i] != factor * (i + 1) + ranks_ * salt_) return false;
  }
  return true;
}

CallReport check_sum(Communicator& world, std::size_t count, const CallOptions& options) {
  Terms terms(world, count);
  const CallReport report = world.all_reduce(terms.values, Op::sum, options);
  EXPECT(terms.are_summed());
  return report;
}

void set_variable(const char* name, const char* value) {
  EXPECT((value != nullptr ? setenv(name, value, 1) : unsetenv(name)) == 0);
}

}  // namespace ringfold::test
