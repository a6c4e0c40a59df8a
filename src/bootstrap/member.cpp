#include "bootstrap/member.hpp"

#include "base/errors.hpp"
#include "bootstrap/claim.hpp"
#include "bootstrap/interfaces.hpp"

namespace ringfold::detail {

Member::Member(int rank, int size, JoinOptions options)
    : rank_(rank), size_(size), options_(std::move(options)) {
  check_rank(rank, size);
}

void Member::join() {
  // A rank with a bad interface still goes to meet the others, or they could only time out.
  std::optional<Error> error;
  try {
    if (!options_.interface_name.empty()) {
      host_address_ = interface_address(options_.interface_name).host();
    }
  } catch (...) {
    error = current_error();
  }
  try {
    std::string found = meet();
    if (host_address_.empty()) host_address_ = std::move(found);
  } catch (...) {
    if (!error) error = current_error();
  }
  if (error) abandon_and_throw(*error);
  log()(LogLevel::debug, "all {} ranks have arrived; this host is {}", size_, host_address_);
}

std::vector<std::string> Member::all_gather(std::string_view record) {
  if (failure_) throw Error(*failure_);
  try {
    if (record.size() > kMaxRecordBytes) {
      fail(ErrorCode::invalid_argument, "a start-up record of {} bytes is over the limit of {}",
           record.size(), kMaxRecordBytes);
    }
    return gather(record);
  } catch (...) {
    abandon_and_throw(current_error());
  }
}

void Member::abandon(const Error& cause) noexcept {
  if (failure_) return;
  failure_ = cause;
  try {
    if (cause.culprit() != Error::kNoRank) return announce(cause);
    announce(
        {cause.code(), fmt::format("rank {} failed to start: {}", rank_, cause.what()), rank_});
  } catch (...) {
    // The others then find this rank gone, or time out on it.
  }
}

Deadline Member::next_question() const {
  // A rank that is telling others of its failure is about to stop anyway.
  return options_.interrupted && !failure_ ? last_question_ + std::chrono::milliseconds(50)
                                           : Deadline::max();
}

void Member::heed_interruption() {
  if (Clock::now() < next_question()) return;
  last_question_ = Clock::now();
  try {
    if (!options_.interrupted()) return;
  } catch (...) {
    // That is a yes too.
  }
  fail(ErrorCode::aborted, "start-up was interrupted");
}

void Member::abandon_and_throw(const Error& cause) {
  abandon(cause);
  throw Error(cause);
}

}  // namespace ringfold::detail
