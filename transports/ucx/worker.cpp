#include "transports/ucx/worker.hpp"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <strings.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <limits>

#include "base/errors.hpp"
#include "base/socket.hpp"
#include "base/system.hpp"

namespace ringfold::detail::ucx {
namespace {

constexpr std::size_t kNever = std::numeric_limits<std::size_t>::max();

// Below this, UCX may send eagerly whatever its threshold says.
constexpr std::size_t kLeastRendezvousBytes = 1024;

// The threads that UCX starts inherit this, and so never receive the host program's signals.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&all, fault);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

std::string interface_with(const std::string& address) {
  const SocketAddress wanted = SocketAddress::resolve(address, 0).front();
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) fail_system("getifaddrs");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != wanted.family()) continue;
    const SocketAddress own(entry->ifa_addr, wanted.length());
    if (own.host() == wanted.host() || (own.is_loopback() && wanted.is_loopback())) {
      // An alias is called "eth0:1".
      const std::string name = entry->ifa_name;
      return name.substr(0, name.find(':'));
    }
  }
  fail(ErrorCode::system, "no interface has the address {}: name one in UCX_NET_DEVICES", address);
}

// What is not a plain size, such as "auto", promises nothing.
std::size_t size_from(const std::string& text) {
  char* unit = nullptr;
  const std::size_t number = std::strtoul(text.c_str(), &unit, 10);
  if (unit == text.c_str() || number > std::numeric_limits<int>::max()) return kNever;
  if (*unit == '\0' || ::strcasecmp(unit, "b") == 0) return number;
  if (::strcasecmp(unit, "k") == 0 || ::strcasecmp(unit, "kb") == 0) return number << 10;
  return kNever;
}

bool is_at_least(unsigned wanted_minor) {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  ucp().get_version(&major, &minor, &release);
  return major > 1 || minor >= wanted_minor;
}

// Since 1.16, UCX sends eagerly where the scheme for a rendezvous is impossible, as reading is over
// TCP. Before, it fell back on active messages, and took "am" for leave to write.
bool needs_a_possible_scheme() { return is_at_least(16); }

// With its defaults, UCX's TCP aborts, or uses freed memory, if a peer dies while they connect.
void make_tcp_survive_deaths(ucp_config_t* config) {
  const auto prefer = [&](const std::string& name, const char* value) {
    if (std::getenv(("UCX_TCP_" + name).c_str()) != nullptr) return;
    // Before 1.17, a transport's setting is named without its prefix.
    const std::string key = is_at_least(17) ? "TCP_" + name : name;
    check(ucp().config_modify(config, key.c_str(), value), "set TCP_" + name);
  };
  // A new endpoint whose connection is reset dials again. If that is refused at once, the endpoint
  // is marked for freeing while half made, and then handed out all the same.
  prefer("CONN_NB", "y");
  // One socket's event can close another's endpoint, whose own event must not be in the same batch.
  prefer("MAX_POLL", "1");
}

bool allows_tcp(const std::string& lanes) {
  const bool named = lanes.find("tcp") != std::string::npos;
  return lanes.starts_with('^') ? !named : named || lanes == "all";
}

ucp_request_param_t parameters_for(const Memory& memory) {
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  parameters.memory_type = UCS_MEMORY_TYPE_HOST;
  if (memory.registration != nullptr) {
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    parameters.memh = memory.registration;
  }
  return parameters;
}

}  // namespace

Request::Request(ucs_status_ptr_t started) {
  if (UCS_PTR_IS_PTR(started)) {
    handle_ = started;
  } else {
    status_ = UCS_PTR_RAW_STATUS(started);
  }
}

Request::~Request() {
  if (handle_ != nullptr) ucp().request_free(handle_);
}

bool Request::pending() {
  if (handle_ == nullptr) return false;
  status_ = ucp().request_check_status(handle_);
  if (status_ == UCS_INPROGRESS) return true;
  ucp().request_free(std::exchange(handle_, nullptr));
  return false;
}

Context::Context(const std::string& host_address) : handle_(nullptr, ucp().cleanup) {
  ucp_config_t* read = nullptr;
  check(ucp().config_read(nullptr, nullptr, &read), "read its UCX_* variables");
  const std::unique_ptr<ucp_config_t, decltype(Library::config_release)> config(
      read, ucp().config_release);
  const auto settle = [&](const std::string& name, const std::string& preferred) -> std::string {
    if (const char* chosen = std::getenv(("UCX_" + name).c_str())) return chosen;
    check(ucp().config_modify(read, name.c_str(), preferred.c_str()), "set " + name);
    return preferred;
  };

  // Not dc, where closing an endpoint does not stop the peer from reading this rank's memory.
  const std::string lanes = settle("TLS", has_rdma_device() ? "rc" : "tcp");
  const bool rdma = has_rdma_device() && lanes != "tcp";
  if (!rdma && std::getenv("UCX_NET_DEVICES") == nullptr) {
    settle("NET_DEVICES", interface_with(host_address));
  }
  may_use_tcp_ = allows_tcp(lanes);
  if (may_use_tcp_) make_tcp_survive_deaths(read);
  // Over TCP, the answer to a rendezvous queues behind the payloads that go the other way.
  const std::size_t threshold = size_from(settle("RNDV_THRESH", rdma ? "16k" : "inf"));
  // Only the receiver writes its own memory, so closing its endpoint ends all writes.
  settle("RNDV_SCHEME", rdma || !needs_a_possible_scheme() ? "get_zcopy" : "am");
  const bool certain = rdma ? !may_use_tcp_ : lanes == "tcp";
  rendezvous_bytes_ = certain ? std::max(threshold, kLeastRendezvousBytes) : kNever;

  ucp_params_t parameters{};
  parameters.field_mask = UCP_PARAM_FIELD_FEATURES;
  parameters.features = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP;
  ucp_context_h made = nullptr;
  const BlockedSignals blocked;
  check(ucp().init_version(UCP_API_MAJOR, UCP_API_MINOR, &parameters, read, &made),
        fmt::format("start with UCX_TLS={} (ucx_info -d lists what it has)", lanes));
  handle_.reset(made);
}

Worker::Worker(const Context& context) : handle_(nullptr, ucp().worker_destroy) {
  ucp_worker_params_t parameters{};
  parameters.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  parameters.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  ucp_worker_h made = nullptr;
  const BlockedSignals blocked;
  check(ucp().worker_create(context.get(), &parameters, &made), "open its devices");
  handle_.reset(made);
  check(ucp().worker_get_efd(made, &descriptor_), "give a descriptor to sleep on");
}

std::string Worker::address() const {
  ucp_worker_attr_t attributes{};
  attributes.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
  check(ucp().worker_query(handle_.get(), &attributes), "tell its address");
  std::string address(reinterpret_cast<char*>(attributes.address), attributes.address_length);
  ucp().worker_release_address(handle_.get(), attributes.address);
  return address;
}

bool Worker::arm() {
  const ucs_status_t status = ucp().worker_arm(handle_.get());
  if (status != UCS_ERR_BUSY) check(status, "prepare to sleep");
  return status == UCS_OK;
}

ucp_ep_h Worker::connect(std::string_view address, ucp_err_handler_t on_failure) {
  ucp_ep_params_t parameters{};
  parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER;
  parameters.address = reinterpret_cast<const ucp_address_t*>(address.data());
  parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  parameters.err_handler = on_failure;
  ucp_ep_h endpoint = nullptr;
  check(ucp().ep_create(handle_.get(), &parameters, &endpoint), "make an endpoint");
  started_ = true;
  return endpoint;
}

Request Worker::cut(ucp_ep_h endpoint) {
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  parameters.flags = UCP_EP_CLOSE_FLAG_FORCE;
  return start(ucp().ep_close_nbx(endpoint, &parameters));
}

Request Worker::send(ucp_ep_h endpoint, ucp_tag_t tag, const Memory& from) {
  const ucp_request_param_t parameters = parameters_for(from);
  return start(ucp().tag_send_nbx(endpoint, from.data, from.bytes, tag, &parameters));
}

Request Worker::flush(ucp_ep_h endpoint) {
  const ucp_request_param_t parameters{};
  return start(ucp().ep_flush_nbx(endpoint, &parameters));
}

Worker::Probed Worker::probe(ucp_tag_t tag, ucp_tag_t mask) {
  Probed probed;
  probed.message = ucp().tag_probe_nb(handle_.get(), tag, mask, 1, &probed.info);
  return probed;
}

Request Worker::receive(const Probed& probed, const Memory& into) {
  const ucp_request_param_t parameters = parameters_for(into);
  return start(
      ucp().tag_msg_recv_nbx(handle_.get(), into.data, into.bytes, probed.message, &parameters));
}

Request Worker::receive(ucp_tag_t tag, const Memory& into) {
  const ucp_request_param_t parameters = parameters_for(into);
  return start(
      ucp().tag_recv_nbx(handle_.get(), into.data, into.bytes, tag, ~ucp_tag_t{0}, &parameters));
}

void Worker::cancel(Request& receipt) {
  if (receipt.pending()) ucp().request_cancel(handle_.get(), receipt.handle_);
}

Request Worker::start(ucs_status_ptr_t started) {
  started_ = true;
  return Request(started);
}

}  // namespace ringfold::detail::ucx
