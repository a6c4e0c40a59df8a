// UCX's functions, from a libucp that is loaded on first use and never unloaded.
//
// Left to itself, UCX installs signal handlers and logs to stdout as soon as it is loaded. Here it
// does neither, unless the user's UCX_* variables ask for it or the program has loaded it already.
#pragma once

#include <ucp/api/ucp.h>

#include <string_view>

namespace ringfold::detail::ucx {

#define RINGFOLD_UCP_FUNCTIONS(X) \
  X(cleanup)                      \
  X(config_modify)                \
  X(config_read)                  \
  X(config_release)               \
  X(ep_close_nbx)                 \
  X(ep_create)                    \
  X(ep_flush_nbx)                 \
  X(get_version)                  \
  X(init_version)                 \
  X(mem_map)                      \
  X(mem_unmap)                    \
  X(request_cancel)               \
  X(request_check_status)         \
  X(request_free)                 \
  X(tag_msg_recv_nbx)             \
  X(tag_probe_nb)                 \
  X(tag_recv_nbx)                 \
  X(tag_send_nbx)                 \
  X(worker_arm)                   \
  X(worker_create)                \
  X(worker_destroy)               \
  X(worker_get_efd)               \
  X(worker_progress)              \
  X(worker_query)                 \
  X(worker_release_address)

struct Library {
#define RINGFOLD_DECLARE(name) decltype(&ucp_##name) name;  // NOLINT(bugprone-macro-parentheses)
  RINGFOLD_UCP_FUNCTIONS(RINGFOLD_DECLARE)
#undef RINGFOLD_DECLARE
  decltype(&ucs_status_string) describe;
};

// Throws, saying what to install, if the library cannot be loaded.
const Library& ucp();

// Throws "UCX cannot <action>: <why>" unless the status is UCS_OK.
void check(ucs_status_t status, std::string_view action);

}  // namespace ringfold::detail::ucx
