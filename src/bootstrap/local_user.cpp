#include "bootstrap/local_user.hpp"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cerrno>
#include <cstring>
#include <optional>

#include "base/errors.hpp"
#include "base/socket.hpp"

namespace ringfold::detail {
namespace {

void copy_host(const SocketAddress& address, void* to) {
  const auto* bytes = reinterpret_cast<const char*>(address.get());
  if (address.family() == AF_INET) {
    std::memcpy(to, bytes + offsetof(sockaddr_in, sin_addr), sizeof(in_addr));
  } else {
    std::memcpy(to, bytes + offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr));
  }
}

// The kernel's record of the socket at `near` that is connected to `far`.
std::optional<inet_diag_msg> look_up(const Descriptor& kernel, const SocketAddress& near,
                                     const SocketAddress& far) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question{};
  question.header = {sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST};
  question.body.sdiag_family = static_cast<std::uint8_t>(near.family());
  question.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = question.body.id;
  id.idiag_sport = htons(near.port());
  id.idiag_dport = htons(far.port());
  copy_host(near, id.idiag_src);
  copy_host(far, id.idiag_dst);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  // The answer is there by the time that send() returns.
  if (::send(kernel.get(), &question, sizeof question, 0) != sizeof question ||
      ::recv(kernel.get(), &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer ||
      answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  return answer.body;
}

}  // namespace

PeerUser user_of_peer(const Descriptor& connection) {
  const SocketAddress peer = SocketAddress::peer_of(connection);
  if (peer.family() == AF_UNSPEC) return PeerUser::gone;
  // A caller chooses its own address, but not the one that it reaches.
  const SocketAddress own = SocketAddress::of(connection);
  if (!own.is_loopback()) return PeerUser::unknown;
  const Descriptor kernel = Descriptor::open(
      [] { return ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG); });
  if (!kernel && (errno == EMFILE || errno == ENFILE)) {
    fail(ErrorCode::system, "cannot open a socket: {}; raise `ulimit -n`", describe_errno(errno));
  }
  const std::optional<inet_diag_msg> theirs = look_up(kernel, peer, own);
  const std::optional<inet_diag_msg> ours = look_up(kernel, own, peer);
  // Under fakeroot, geteuid() is not the user that the kernel knows.
  if (theirs && ours && theirs->idiag_state == TCP_ESTABLISHED) {
    return theirs->idiag_uid == ours->idiag_uid ? PeerUser::own : PeerUser::other;
  }
  // A kernel that finds not even this end, though it is still connected, finds nothing.
  const bool gone = theirs || ours || SocketAddress::peer_of(connection).family() == AF_UNSPEC;
  return gone ? PeerUser::gone : PeerUser::unknown;
}

}  // namespace ringfold::detail
