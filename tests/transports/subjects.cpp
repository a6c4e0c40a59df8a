// The transports that the conformance suite runs on. A built-in one needs a line here, and a
// module only TEST_TRANSPORT, with TEST_TRANSPORT_ALLOCATES=1 if its allocate() gives memory.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <sstream>

#include "base/modules.hpp"
#include "base/socket.hpp"
#include "tests/support/tested_module.hpp"
#include "tests/transports/harness.hpp"
#include "transports/shm/shm.hpp"
#include "transports/tcp/tcp.hpp"

namespace ringfold::test {
namespace {

bool has_ipv6_loopback() {
  try {
    return static_cast<bool>(detail::listen_on(detail::SocketAddress::resolve("::1", 0).front()));
  } catch (const Error&) {
    return false;
  }
}

// As in a container that forbids reading other processes. It binds only the rank's own thread.
std::unique_ptr<transport::Transport> make_shm_without_single_copy(const transport::Setup& setup) {
  std::array<sock_filter, 4> rules{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{rules.size(), rules.data()};
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
  return detail::make_shm_transport(setup);
}

Subject module_subject(const std::string& name) {
  const char* const setting = std::getenv("RINGFOLD_MODULE_PATH");
  std::istringstream folders(setting != nullptr ? setting : "");
  detail::ModulePath path;
  for (std::string folder; std::getline(folders, folder, ':');) path.push_back(folder);
  const auto& module = *static_cast<const transport::Module*>(
      detail::load_module("transport_" + name, "ringfold_transport_module", path));
  EXPECT(module.interface_version == transport::kInterfaceVersion);
  return {.name = name,
          .make = module.make,
          .allocates = std::getenv("TEST_TRANSPORT_ALLOCATES") != nullptr};
}

}  // namespace

std::vector<Subject> subjects() {
  if (tested_module() != nullptr) return {module_subject(tested_module())};
  std::vector<Subject> all{{"tcp over IPv4", detail::make_tcp_transport},
                           {.name = "shm", .make = detail::make_shm_transport, .allocates = true}};
  if (prctl(PR_GET_SECCOMP) >= 0) {
    all.push_back({.name = "shm with single copy refused",
                   .make = make_shm_without_single_copy,
                   .allocates = true});
  }
  if (has_ipv6_loopback()) all.push_back({"tcp over IPv6", detail::make_tcp_transport, "::1"});
  return all;
}

}  // namespace ringfold::test
