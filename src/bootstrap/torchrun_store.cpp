// A client of the store that torchrun's agent keeps at MASTER_PORT. A request is a code and its
// arguments; a text is its 64-bit length and its bytes.

#include <poll.h>

#include <cerrno>

#include "base/errors.hpp"
#include "base/socket.hpp"
#include "base/wire.hpp"
#include "bootstrap/conversation.hpp"
#include "bootstrap/noticeboard.hpp"
#include "bootstrap/patience.hpp"
#include "ringfold/startup.hpp"

namespace ringfold::detail {
namespace {

enum class Request : std::uint8_t { validate = 0, set = 1, get = 3, check = 5 };

constexpr std::uint32_t kPassword = 0x3c85f7ce;
constexpr char kReady = 0;

template <typename T>
std::string raw(T value) {
  return WireWriter().value(value).bytes();
}

std::string sized(const std::string& text) { return raw(std::uint64_t{text.size()}) + text; }

class TorchrunStore final : public Noticeboard {
 public:
  TorchrunStore(std::string host, std::uint16_t port, int rank)
      : host_(std::move(host)), port_(port), rank_(rank) {}

  std::string share(const std::string& key, const std::string& text, Deadline deadline) override {
    const Descriptor socket = dial(deadline);
    const Conversation store(socket.get(), name(), deadline);
    store.say(raw(Request::validate) + raw(kPassword));
    if (rank_ == 0) store.say(raw(Request::set) + sized(key) + sized(text));
    for (const Patience patience(kNoTimeout);; patience.pause()) {
      store.say(raw(Request::check) + raw(std::uint64_t{1}) + sized(key));
      if (store.hear(1).front() == kReady) break;
      if (Clock::now() >= deadline) {
        blame(ErrorCode::timeout, 0, "never arrived at {}, within the timeout", name());
      }
    }
    store.say(raw(Request::get) + sized(key));
    const std::string size = store.hear(sizeof(std::uint64_t));
    return store.hear(WireReader(size).value<std::uint64_t>());
  }

  // It outlives restarts, and their count differs from node to node.
  bool keeps_old_notes() const override { return true; }

 private:
  std::string name() const { return fmt::format("torchrun's store at {}:{}", host_, port_); }

  // The agent opened it before it started any rank, so there is no point in trying again.
  Descriptor dial(Deadline deadline) const {
    int error = 0;
    for (const SocketAddress& address : SocketAddress::resolve(host_, port_)) {
      Descriptor socket = start_connect(address, error);
      if (!socket) continue;
      pollfd watched{socket.get(), POLLOUT, 0};
      int ready = 0;
      while ((ready = ::poll(&watched, 1, poll_timeout(deadline))) < 0 && errno == EINTR) continue;
      error = ready > 0 ? connect_error(socket) : ETIMEDOUT;
      if (error == 0) return socket;
    }
    fail(ErrorCode::invalid_setting,
         "cannot reach {}: {}; MASTER_ADDR and MASTER_PORT must be as torchrun set them, unless "
         "TORCHELASTIC_USE_AGENT_STORE is unset",
         name(), describe_errno(error));
  }

  std::string host_;
  std::uint16_t port_;
  int rank_;
};

}  // namespace

std::unique_ptr<Noticeboard> open_torchrun_store(std::string host, std::uint16_t port, int rank) {
  return std::make_unique<TorchrunStore>(std::move(host), port, rank);
}

}  // namespace ringfold::detail
