#include "tests/bootstrap/jobs.hpp"

#include <filesystem>
#include <mutex>
#include <thread>

#include "base/errors.hpp"
#include "bootstrap/hosting.hpp"
#include "bootstrap/interfaces.hpp"
#include "bootstrap/master.hpp"
#include "bootstrap/patience.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

std::string record_of(int rank, int round) {
  std::string record((rank * 37 + round * 101) % 300, '\0');
  for (std::size_t index = 0; index < record.size(); ++index) {
    record[index] = static_cast<char>(index * 7 + rank + round);
  }
  return record;
}

std::ptrdiff_t count_entries(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

}  // namespace

ReservedPort::ReservedPort() : holder_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const detail::SocketAddress any_port = *detail::parse_address("127.0.0.1");
  const int on = 1;
  EXPECT(setsockopt(holder_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0);
  EXPECT(bind(holder_.get(), any_port.get(), any_port.length()) == 0);
  number_ = detail::SocketAddress::of(holder_).port();
}

bool has_ipv6() { return detail::loopback_addresses().back().family() == AF_INET6; }

Job::Job(Way way) : way_(way) {
  if (way == Way::unique_id) id_ = open_on_loopback();
}

Job::~Job() {
  // ThreadSanitizer fails a forked child if its parent had a finished thread still to join.
  if (kThreadSanitizer) detail::close_hosted_servers();
}

std::unique_ptr<Exchange> Job::join(int rank, int size, const JoinOptions& options) {
  if (way_ == Way::unique_id) return detail::join_by_unique_id(id_, rank, size, options);
  if (way_ == Way::store) return detail::join_by_store(store_, rank, size, options);
  const char* host = way_ == Way::master_ipv6 && has_ipv6() ? "::1" : "127.0.0.1";
  return detail::join_at_master(host, port_.number(), rank, size, options);
}

UniqueId open_on_loopback(std::chrono::milliseconds timeout) {
  return detail::open_rendezvous({timeout, "lo"});
}

void check_ranks(int size, Ranks kind, const std::function<void(int)>& body,
                 const std::function<void()>& after_start) {
  const std::string failures = run_ranks(size, kind, body, after_start);
  INFO(failures);
  CHECK(failures.empty());
}

void check_rounds(Exchange& exchange, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    const auto records = exchange.all_gather(record_of(exchange.rank(), round));
    EXPECT(std::ssize(records) == exchange.size());
    for (int rank = 0; rank < exchange.size(); ++rank) {
      EXPECT(records[rank] == record_of(rank, round));
    }
  }
}

Error expect_blame(ErrorCode code, int culprit, std::string_view text,
                   const std::function<void()>& call) {
  Error error = expect_error(code, text, call);
  expect(error.culprit() == culprit &&
             std::string_view(error.what()).starts_with(fmt::format("rank {} ", culprit)),
         fmt::format("blame on rank {} in: {}", culprit, error.what()), __FILE__, __LINE__);
  return error;
}

bool eventually(const std::function<bool()>& condition) {
  for (const detail::Patience patience(30s); !patience.expired(); patience.pause()) {
    if (condition()) return true;
  }
  return false;
}

Resources Resources::now() {
  // ThreadSanitizer starts a thread of its own along with the program's first.
  static std::once_flag once;
  if (kThreadSanitizer) std::call_once(once, [] { std::thread([] {}).join(); });
  return {count_entries("/proc/self/fd"), count_entries("/proc/self/task")};
}

}  // namespace ringfold::test
