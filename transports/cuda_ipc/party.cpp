#include "transports/cuda_ipc/party.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/system.hpp"
#include "cuda/runtime/runtime.hpp"

namespace ringfold::detail::device {
namespace {

// After these the ranks cannot meet again.
bool ends_the_group(ErrorCode code) {
  return code == ErrorCode::peer_failed || code == ErrorCode::timeout || code == ErrorCode::aborted;
}

}  // namespace

Party::Party(const Setup& setup) : setup_(setup) {
  if (std::ssize(setup.hosts) > kMaxRanks) {
    fail(ErrorCode::unsupported, "a group on devices can have {} ranks, and this one has {}",
         kMaxRanks, setup.hosts.size());
  }
  const std::vector<std::string> records = setup.gather([&] {
    gpus_ = visible_gpus();
    device_ = choose_device(setup.device, gpus_);
    Identity proposal;
    fill_random(proposal);
    WireWriter out;
    out.value(Member{gpu().uuid, process_identity()}).value(setup.best).value(setup.worst);
    return out.value(proposal).bytes();
  });
  for (const std::string& record : records) {
    WireReader in(record);
    members_.push_back(in.value<Member>());
    const Path best = in.value<Path>();
    const Path worst = in.value<Path>();
    if (best != setup.best || worst != setup.worst) {
      fail(ErrorCode::mismatch,
           "the ranks allow different paths between their devices: give them "
           "all the same RINGFOLD_TRANSPORT");
    }
    if (members_.size() == 1) group_ = in.value<Identity>();
  }
  tenancy_.emplace(device_, group_);
}

std::optional<int> Party::device_of(int peer) const {
  const auto found = std::ranges::find(gpus_, members_[peer].gpu, &Gpu::uuid);
  if (found == gpus_.end()) return std::nullopt;
  return static_cast<int>(found - gpus_.begin());
}

std::vector<std::string> Party::round(const std::function<void(WireWriter&)>& step) const {
  return host_round([&](WireWriter& out) {
    const OnDevice on(device_);
    const BesideCaptures beside;
    step(out);
  });
}

std::vector<std::string> Party::host_round(const std::function<void(WireWriter&)>& step) const {
  return setup_.gather([&] {
    WireWriter out;
    step(out);
    return out.bytes();
  });
}

void Party::all_or_nothing(const std::function<void()>& rounds) const {
  try {
    rounds();
  } catch (const Error& error) {
    if (ends_the_group(error.code())) throw;
    try {
      round([&](WireWriter&) { holdings().close(); });
      round([&](WireWriter&) { holdings().free(); });
    } catch (const Error& second) {
      setup_.log(LogLevel::debug, "device memory will be released later: {}", second.what());
    }
    throw;
  }
}

}  // namespace ringfold::detail::device
