#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/group.hpp"

namespace ringfold::detail {

// What a Request owns: a collective or a transfer, and all that it refers to.
struct PendingCall {
  explicit PendingCall(std::shared_ptr<Group> on) : group(std::move(on)) {}
  PendingCall(const PendingCall&) = delete;
  PendingCall& operator=(const PendingCall&) = delete;
  ~PendingCall();

  Operation& operation() { return transfer ? static_cast<Operation&>(*transfer) : *collective; }

  // Hands the operation to the driver.
  static Request submit(std::unique_ptr<PendingCall> call);

  std::shared_ptr<Group> group;
  CallReport report;
  std::optional<CollectiveOperation> collective;
  std::vector<std::size_t> input_counts;
  std::vector<std::size_t> output_counts;
  std::unique_ptr<Transfer> transfer;
  bool submitted = false;
};

}  // namespace ringfold::detail
