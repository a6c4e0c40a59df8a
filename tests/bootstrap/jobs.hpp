// Jobs for the start-up tests. All their traffic stays on loopback.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "base/descriptor.hpp"
#include "bootstrap/exchange.hpp"
#include "tests/support/memory_store.hpp"
#include "tests/support/ranks.hpp"

namespace ringfold::test {

using detail::Exchange;
using detail::JoinOptions;
using namespace std::chrono_literals;

// Only a hang reaches this timeout.
inline const JoinOptions kPatient{60s};

// A loopback port that nothing else takes, held as `ringfold run` holds it: bound, not listening.
class ReservedPort {
 public:
  ReservedPort();
  std::uint16_t number() const { return number_; }

 private:
  detail::Descriptor holder_;
  std::uint16_t number_ = 0;
};

enum class Way { master_ipv4, master_ipv6, unique_id, store };

bool has_ipv6();

// One of the ways for ranks to meet. Make it before the ranks.
class Job {
 public:
  explicit Job(Way way);
  ~Job();

  std::unique_ptr<Exchange> join(int rank, int size, const JoinOptions& options = kPatient);

 private:
  Way way_;
  ReservedPort port_;
  UniqueId id_;
  MemoryStore store_;
};

UniqueId open_on_loopback(std::chrono::milliseconds timeout = kPatient.timeout);

// As run_ranks(), and fails the test if a rank does.
void check_ranks(int size, Ranks kind, const std::function<void(int)>& body,
                 const std::function<void()>& after_start = {});

// Runs rounds with records of several lengths, and checks every byte.
void check_rounds(Exchange& exchange, int rounds = 3);

// As expect_error(), and the error must name this culprit, first.
Error expect_blame(ErrorCode code, int culprit, std::string_view text,
                   const std::function<void()>& call);

// Waits, up to a generous limit, until the condition holds.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

// How many descriptors and threads this process has.
struct Resources {
  static Resources now();
  bool operator==(const Resources&) const = default;

  std::ptrdiff_t descriptors = 0;
  std::ptrdiff_t threads = 0;
};

}  // namespace ringfold::test
