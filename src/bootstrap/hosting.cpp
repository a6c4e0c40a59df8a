#include "bootstrap/hosting.hpp"

#include <pthread.h>

#include <latch>
#include <mutex>
#include <thread>
#include <vector>

#include "base/errors.hpp"
#include "base/system.hpp"
#include "bootstrap/server.hpp"

namespace ringfold::detail {

struct HostedServer {
  Token token{};
  std::optional<Server> server;    // Empty once it has finished.
  std::optional<Error> last_word;  // Kept from then on.
  std::thread thread;              // Never detached: its code may be about to be unloaded.
  std::latch started{1};
  std::once_flag joined;
};

namespace {

using HostedServers = std::vector<std::shared_ptr<HostedServer>>;

class Registry {
 public:
  static Registry& get() {
    static Registry registry;
    return registry;
  }

  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;

  // Guards the list and every server. Held across fork(), so that a child finds them at rest.
  std::mutex mutex;
  HostedServers servers;

 private:
  Registry() {
    const int error = pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); },
                                     [] { get().forget_in_child(); });
    if (error != 0) fail(ErrorCode::system, "pthread_atfork failed: {}", describe_errno(error));
  }

  ~Registry() { close_hosted_servers(); }

  // A child's copies of the sockets would hide the parent's death from the ranks.
  void forget_in_child() {
    for (const auto& hosted : servers) {
      hosted->server.reset();
      // The thread does not exist here, so its handle can be neither joined nor destroyed.
      std::construct_at(&hosted->thread);
    }
    servers.clear();
    mutex.unlock();
  }
};

// Joins the threads of servers that ended by themselves.
void reap_finished(Registry& registry) {
  std::erase_if(registry.servers, [](const auto& hosted) {
    if (hosted->server) return false;
    std::call_once(hosted->joined, [&] { hosted->thread.join(); });
    return true;
  });
}

}  // namespace

std::shared_ptr<HostedServer> host_server(ServerSetup setup) {
  Registry& registry = Registry::get();
  auto hosted = std::make_shared<HostedServer>();
  hosted->token = setup.token;
  const std::lock_guard held(registry.mutex);
  reap_finished(registry);
  registry.servers.reserve(registry.servers.size() + 1);
  hosted->server.emplace(std::move(setup));
  hosted->thread = start_thread("ringfold-meet", [&registry, self = hosted.get()] {
    self->started.count_down();
    std::unique_lock lock(registry.mutex);
    self->server->serve(lock);
    self->last_word = self->server->last_word();
    self->server.reset();
  });
  registry.servers.push_back(hosted);
  // A thread that is starting up may hold locks of the runtime, which a fork would leave locked.
  hosted->started.wait();
  return hosted;
}

std::shared_ptr<HostedServer> find_hosted_server(const Token& token) {
  Registry& registry = Registry::get();
  const std::lock_guard held(registry.mutex);
  for (const auto& hosted : registry.servers) {
    if (hosted->token == token) return hosted;
  }
  return nullptr;
}

std::optional<Error> why_closed(const HostedServer& hosted) {
  const std::lock_guard held(Registry::get().mutex);
  return hosted.server ? hosted.server->last_word() : hosted.last_word;
}

void close_hosted_server(HostedServer& hosted) noexcept {
  std::unique_lock lock(Registry::get().mutex);
  if (hosted.server) hosted.server->request_close();
  lock.unlock();
  std::call_once(hosted.joined, [&] { hosted.thread.join(); });
}

void close_hosted_servers() noexcept {
  std::unique_lock lock(Registry::get().mutex);
  const HostedServers remaining = std::move(Registry::get().servers);
  lock.unlock();
  for (const auto& hosted : remaining) close_hosted_server(*hosted);
}

}  // namespace ringfold::detail
