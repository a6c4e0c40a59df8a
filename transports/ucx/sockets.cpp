#include "transports/ucx/sockets.hpp"

#include <fmt/core.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <fstream>
#include <string>
#include <vector>

namespace ringfold::detail::ucx {
namespace {

// Nothing, unless it is an epoll set.
std::vector<int> members_of(int descriptor) {
  std::vector<int> members;
  std::ifstream file(fmt::format("/proc/thread-self/fdinfo/{}", descriptor));
  for (std::string word; file >> word;) {
    if (int member = 0; word == "tfd:" && file >> member) members.push_back(member);
  }
  return members;
}

// One that is still connecting has no backlog, and UCX would log its shutdown as an error.
bool has_sent_anything(int socket) {
  tcp_info info{};
  socklen_t length = sizeof info;
  return ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
         info.tcpi_data_segs_out != 0;
}

}  // namespace

// The worker's descriptor watches a set for each TCP device, which watches that device's sockets.
void stop_sending(int worker_descriptor) {
  for (const int device : members_of(worker_descriptor)) {
    for (const int socket : members_of(device)) {
      if (has_sent_anything(socket)) ::shutdown(socket, SHUT_WR);
    }
  }
}

}  // namespace ringfold::detail::ucx
