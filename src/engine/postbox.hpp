#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "engine/mail_line.hpp"

namespace ringfold::detail {

// Matches a group's receives with its messages, by source and tag, for all transports at once.
class Postbox final : MailLine::Office {
 public:
  // Finished transfers go to `finished`.
  Postbox(Roster& roster, OperationQueue& finished);

  bool idle() const { return unfinished_.empty(); }

  // If this throws, fail_all() must follow.
  void post(Transfer& transfer);

  // Returns whether anything moved.
  bool advance();

  // Throws if a transfer waits for a rank that is gone, or is out of time. Returns when to look
  // again at the latest.
  Deadline watch(Deadline now);

  // Adds those that a thread has stopped for.
  void report_waits(std::vector<WaitReport>& waits) const;

  // Its request is being dropped. A receive that has met no message finishes at once, and a send
  // that has met no receive is taken over. Anything else is left to finish.
  void abandon(std::unique_ptr<Transfer>& transfer);

  // Those that were taken over. They stay until they have finished.
  const std::vector<std::unique_ptr<Transfer>>& detached() const { return detached_; }

  // The error outlives the transfers.
  void fail_all(const Error& error) noexcept;

 private:
  struct Kept {
    Letter letter;
    std::vector<std::byte> payload;
  };

  bool expects(int source) const override;
  void deliver(const Letter& letter) override;
  void complete(Transfer& transfer) override;

  void post_receive(Transfer& receive);
  bool take(Transfer& receive, const Letter& letter);
  MailLine& line_to(int peer);
  Stall::Wait wait_of(const Transfer& transfer) const;

  Roster& roster_;
  OperationQueue& finished_;
  // World ranks.
  std::vector<int> others_;
  std::map<int, MailLine> lines_;
  std::vector<Transfer*> unfinished_;
  // Both oldest first: receives that have met no message, and messages that have met no receive.
  std::list<Transfer*> waiting_;
  std::list<Kept> kept_;
  std::vector<std::unique_ptr<Transfer>> detached_;
};

}  // namespace ringfold::detail
