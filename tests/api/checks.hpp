// What the tests of the C++ API have in common.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/support/job.hpp"

namespace ringfold::test {

using namespace std::chrono_literals;

// Each way that bytes can move on one host.
std::vector<Options> all_paths();
std::string describe(const Options& options);

// All that the library lists, then "auto".
std::vector<std::string> all_algorithms();

// Whether it combines all ranks at once, in the order of reference_reduce().
bool is_direct(std::string_view algorithm);

// As run_job() and run_ranks(), and the test fails if a rank does.
void check_job(int size, const Options& options, const std::function<void(Communicator&)>& body,
               Ranks kind = kDefaultRanks);
// No rank leaves before all are through, since its leaving would end the others' waits.
void check_job_staying(int size, const Options& options,
                       const std::function<void(Communicator&)>& body);
void check_ranks(int size, Ranks kind, const std::function<void(int)>& body);

// As expect_error(), and the error must name this culprit, first.
Error expect_blame(ErrorCode code, int culprit, std::string_view text,
                   const std::function<void()>& call);

// One rank's terms of a sum, distinct by rank, position and `salt`.
struct Terms {
  Terms(const Communicator& world, std::size_t count, std::uint32_t salt = 0);
  bool are_summed() const;

  std::vector<std::uint32_t> values;

 private:
  std::uint32_t ranks_;
  std::uint32_t salt_;
};

// Sums Terms in place and checks the result.
CallReport check_sum(Communicator& world, std::size_t count, const CallOptions& options = {});

// For ranks that are processes. A null value unsets the variable.
void set_variable(const char* name, const char* value);

}  // namespace ringfold::test
