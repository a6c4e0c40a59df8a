// What all kinds of exchange have in common: checks, and the rules for failing.
#pragma once

#include <optional>
#include <string>

#include "base/clock.hpp"
#include "bootstrap/exchange.hpp"

namespace ringfold::detail {

class Member : public Exchange {
 public:
  // Returns once all ranks have arrived. Call it once, before anything else.
  void join();

  int rank() const final { return rank_; }
  int size() const final { return size_; }
  std::string host_address() const final { return host_address_; }
  std::vector<std::string> all_gather(std::string_view record) final;
  void abandon(const Error& cause) noexcept final;

 protected:
  Member(int rank, int size, JoinOptions options);

  const JoinOptions& options() const { return options_; }
  Log log() const { return {options_.log_level, rank_}; }
  bool failed() const { return failure_.has_value(); }

  // While waiting: throws if the program wants to stop. It is asked again by next_question().
  void heed_interruption();
  Deadline next_question() const;

 private:
  // Waits for all ranks, and returns the host address to use when the options name none.
  virtual std::string meet() = 0;
  virtual std::vector<std::string> gather(std::string_view record) = 0;
  // Tells the other ranks, unless they have heard of a failure already.
  virtual void announce(const Error& failure) = 0;

  [[noreturn]] void abandon_and_throw(const Error& cause);

  int rank_;
  int size_;
  JoinOptions options_;
  std::string host_address_;
  std::optional<Error> failure_;
  Deadline last_question_ = Clock::now();
};

}  // namespace ringfold::detail
