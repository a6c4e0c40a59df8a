// Runs a test body on several ranks. Catch2's macros work on the test's own thread only, so a rank
// reports by throwing, most easily through EXPECT.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "ringfold/error.hpp"

namespace ringfold::test {

enum class Ranks { threads, processes };

#if defined(__SANITIZE_THREAD__)
inline constexpr bool kThreadSanitizer = true;
#else
inline constexpr bool kThreadSanitizer = false;
#endif
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

// Processes, except under ThreadSanitizer, which sees only what threads do.
inline constexpr Ranks kDefaultRanks = kThreadSanitizer ? Ranks::threads : Ranks::processes;

// Runs body(rank) on `size` ranks and returns what went wrong, a line a rank; empty means success.
// A process may end early with _exit(0). `after_start` runs here once all ranks exist.
[[nodiscard]] std::string run_ranks(int size, Ranks kind, const std::function<void(int)>& body,
                                    const std::function<void()>& after_start = {});

void expect(bool holds, std::string_view what, const char* file, int line);
#define EXPECT(...) ::ringfold::test::expect((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

// Runs `call`, which must throw an Error with this code whose message contains `text`.
Error expect_error(ErrorCode code, std::string_view text, const std::function<void()>& call);

// True under `tools/test --long` (TEST_LONG=1), which runs full matrices instead of samples.
bool long_run();

// The seed of every randomised test: TEST_SEED, or a fixed default.
std::uint64_t seed();

}  // namespace ringfold::test
