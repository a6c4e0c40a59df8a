#include "tests/support/ranks.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "base/errors.hpp"
#include "tests/support/stage.hpp"

namespace ringfold::test {
namespace {

using Report = std::array<char, 2048>;

void run_one(const std::function<void(int)>& body, int rank, Report& report) {
  try {
    body(rank);
  } catch (const std::exception& error) {
    std::snprintf(report.data(), report.size(), "threw: %s", error.what());
  }
}

pid_t start_process(const std::function<void(int)>& body, int rank, Report& report) {
  const pid_t child = fork();
  if (child < 0) detail::fail_system("fork");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (!kSanitized) {
    // Catch2's handlers would report a crash as if the child were the whole test run.
    for (const int number : {SIGSEGV, SIGABRT, SIGINT, SIGTERM}) std::signal(number, SIG_DFL);
  }
  run_one(body, rank, report);
  _exit(0);
}

void await_process(pid_t child, Report& report) {
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) {
    std::snprintf(report.data(), report.size(), "died of signal %d", WTERMSIG(status));
  } else if (WEXITSTATUS(status) != 0) {
    std::snprintf(report.data(), report.size(), "exited with status %d", WEXITSTATUS(status));
  }
}

}  // namespace

std::string run_ranks(int size, Ranks kind, const std::function<void(int)>& body,
                      const std::function<void()>& after_start) {
  if (stage != nullptr && kind == Ranks::processes) return stage->run(size, body);
  const std::size_t bytes = sizeof(Report) * size;
  void* shared = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) detail::fail_system("mmap");
  auto* reports = static_cast<Report*>(shared);

  std::vector<std::thread> threads;
  std::vector<pid_t> children;
  std::fflush(nullptr);
  for (int rank = 0; rank < size; ++rank) {
    if (kind == Ranks::threads) {
      threads.emplace_back(run_one, std::cref(body), rank, std::ref(reports[rank]));
    } else {
      children.push_back(start_process(body, rank, reports[rank]));
    }
  }
  if (after_start) after_start();
  for (std::thread& thread : threads) thread.join();
  for (std::size_t rank = 0; rank < children.size(); ++rank) {
    await_process(children[rank], reports[rank]);
  }

  std::string failures;
  for (int rank = 0; rank < size; ++rank) {
    if (reports[rank][0] != 0) failures += fmt::format("rank {} {}\n", rank, reports[rank].data());
  }
  munmap(shared, bytes);
  return failures;
}

void expect(bool holds, std::string_view what, const char* file, int line) {
  if (!holds) throw std::logic_error(fmt::format("{}:{}: expected {}", file, line, what));
}

Error expect_error(ErrorCode code, std::string_view text, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    if (error.code() == code && std::string_view(error.what()).find(text) != std::string::npos) {
      return error;
    }
    throw std::logic_error(fmt::format("expected {} with \"{}\", got {}: {}", to_string(code), text,
                                       to_string(error.code()), error.what()));
  }
  throw std::logic_error(fmt::format("expected {} with \"{}\", got none", to_string(code), text));
}

bool long_run() { return std::getenv("TEST_LONG") != nullptr; }

std::uint64_t seed() {
  const char* text = std::getenv("TEST_SEED");
  return text != nullptr ? std::strtoull(text, nullptr, 10) : 20091;
}

}  // namespace ringfold::test

#if defined(__SANITIZE_THREAD__)
// ThreadSanitizer sees neither the lock on the loader's names, nor the count by which the C++
// library's copies of an exception share one text.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "race:dl_iterate_phdr\nrace:std::runtime_error::~runtime_error";
}
#endif
