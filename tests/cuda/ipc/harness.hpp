// Drives the module's Backend on the simulator, with no engine above it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cuda/runtime/runtime.hpp"
#include "device/backend.hpp"
#include "tests/cuda/sim/control.hpp"
#include "tests/support/ranks.hpp"

namespace ringfold::test {

using detail::device::Backend;
using detail::device::Path;

// ThreadSanitizer sees nothing of what passes between processes, so its builds leave them out.
inline const std::vector<Ranks> kBothKinds =
    kThreadSanitizer ? std::vector{Ranks::threads} : std::vector{Ranks::threads, Ranks::processes};
inline constexpr const char* kOfProcesses = kThreadSanitizer ? "[unsanitized]" : "";

// Where ranks meet, in memory that they share. Make it before the ranks.
class Table {
 public:
  Table();
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table();

  // Collective: every rank's record.
  std::vector<std::string> swap(int rank, int size, const std::string& own);

 private:
  struct Seat;
  Seat* seats_;
};

// One rank's side of a job. It must outlive the Backends that it opens.
class Member {
 public:
  // Rank r starts on device r, with all ranks on one host.
  Member(Table& table, int own_rank, int ranks);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;

  // All collective.
  std::unique_ptr<Backend> open() const;
  std::unique_ptr<Backend> prepare() const;
  void meet() const;
  // Sends several slots' worth to every peer that is not proxied, and checks what arrives.
  void trade(Backend& backend) const;
  // Once all ranks have ended their groups: lets each process release what it had to leave.
  void settle() const;

  const int rank;
  const int size;
  detail::device::Setup setup;
  // Runs in each gather, after this rank's contribution.
  std::function<void()> after_contribution;

 private:
  std::vector<std::string> gather(const std::function<std::string()>& contribute);

  Table& table_;
};

// What run_ranks() returns if all is well. A failed comparison shows what went wrong instead.
inline constexpr std::string_view kNoFailures;

// As run_ranks(), on a machine described as for sim::configure().
[[nodiscard]] std::string run_members(std::string_view machine, int size, Ranks kind,
                                      const std::function<void(Member&)>& body);

// A group of this rank alone.
std::unique_ptr<Backend> prepare_alone(int device);

// A transfer of `bytes` at `data`, for a Batch.
detail::device::Move send_to(int peer, const std::byte* data, std::size_t bytes);
detail::device::Move receive_from(int peer, std::byte* data, std::size_t bytes);
void launch(Backend& backend, const std::vector<detail::device::Move>& moves, cudaStream_t stream);

// Throws unless the call succeeded.
#define CUDA(...) ::ringfold::detail::device::check((__VA_ARGS__), #__VA_ARGS__)

}  // namespace ringfold::test
