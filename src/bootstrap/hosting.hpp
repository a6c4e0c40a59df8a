// Runs rendezvous servers on threads of this process. A forked child keeps nothing of them, and
// they are closed when the process exits or the library is unloaded.
#pragma once

#include <memory>
#include <optional>

#include "bootstrap/protocol.hpp"

namespace ringfold::detail {

struct ServerSetup;
struct HostedServer;

// The server runs until its job is over, whether or not the result is kept.
std::shared_ptr<HostedServer> host_server(ServerSetup setup);

// The server that this process hosts for this token, or null.
std::shared_ptr<HostedServer> find_hosted_server(const Token& token);

// Nothing while it is open.
std::optional<Error> why_closed(const HostedServer& hosted);

// Returns once the server has delivered what it owes and its thread is gone. Any number of threads
// may call it.
void close_hosted_server(HostedServer& hosted) noexcept;

// Closes them all, as exit does. It also joins the threads of servers that ended by themselves,
// which otherwise waits for the next host_server().
void close_hosted_servers() noexcept;

}  // namespace ringfold::detail
