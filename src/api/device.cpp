#include "api/device.hpp"

#include <algorithm>
#include <numeric>

#include "api/arguments.hpp"
#include "base/wire.hpp"
#include "engine/device_runner.hpp"

namespace ringfold {
namespace detail {
namespace {

constexpr std::size_t kLongestRecord = std::size_t{1} << 20;

std::vector<std::string> gather_records(Communicator& ranks, const std::string& own) {
  const std::size_t own_size[] = {own.size()};
  std::vector<std::size_t> sizes(ranks.size());
  ranks.all_gather(own_size, sizes);
  if (*std::max_element(sizes.begin(), sizes.end()) > kLongestRecord) {
    fail(ErrorCode::mismatch, "a rank was not preparing its device when the others were");
  }
  std::string all(std::accumulate(sizes.begin(), sizes.end(), std::size_t{0}), '\0');
  ranks.all_gather_v(own, all, sizes);

  std::vector<std::string> records;
  std::size_t start = 0;
  for (const std::size_t size : sizes) {
    records.push_back(all.substr(start, size));
    start += size;
  }
  return records;
}

// See device::Gather.
std::vector<std::string> gather_or_fail(Communicator& ranks, const Roster& roster,
                                        const std::function<std::string()>& contribute) {
  constexpr ErrorCode kNoError{};
  WireWriter own;
  try {
    const std::string contribution = contribute();
    own.value(kNoError).text(contribution);
  } catch (...) {
    const Error error = current_error();
    own.value(error.code()).text(error.what());
  }
  std::vector<std::string> records = gather_records(ranks, own.bytes());
  for (int rank = 0; rank < roster.size(); ++rank) {
    WireReader record(records[rank]);
    const auto code = record.value<ErrorCode>();
    if (code != kNoError) {
      const int culprit = roster.members[rank];
      blame(code, culprit, "(on {}) cannot prepare its device: {}",
            roster.runtime.mesh.members[culprit].host_name, record.text());
    }
    records[rank] = std::string(record.text());
  }
  return records;
}

}  // namespace

void check_memory(const Group& group, const CallOptions& options, std::string_view name,
                  const std::byte* data) {
  if (group.device() == nullptr) {
    fail(kInvalid, "the call names a stream, but group {} has no device: call prepare_device first",
         group.roster().name);
  }
  if (data == &no_buffer) return;
  const device::Backend& backend = group.device()->backend();
  if (options.stream) {
    backend.require_device_memory(name, data, *options.stream);
  } else {
    backend.require_host_memory(name, data);
  }
}

void check_can_be_async(const CallOptions& options) {
  if (options.stream) {
    fail(kInvalid, "a device call has no _async form: the plain one returns once it is enqueued");
  }
}

}  // namespace detail

void Communicator::prepare_device(int device) {
  detail::Group& group = group_of(group_);
  try {
    const detail::device::Gather gather = [&](const auto& contribute) {
      return detail::gather_or_fail(*this, group.roster(), contribute);
    };
    gather([&] {
      if (group.device() != nullptr) {
        detail::fail(detail::kInvalid, "group {} already has device {}", group.roster().name,
                     group.device()->backend().device());
      }
      return std::string();
    });
    group.attach_device(std::make_unique<detail::DeviceRunner>(group.roster(), device, gather));
  } catch (...) {
    throw detail::current_error();
  }
}

}  // namespace ringfold
