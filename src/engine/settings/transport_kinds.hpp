// The transports that a job can use, and how each is made.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/modules.hpp"
#include "ringfold/transport.hpp"

namespace ringfold::detail {

class Exchange;

inline constexpr std::string_view kSharedMemoryTransport = "shm";
inline constexpr std::string_view kUcxTransport = "ucx";
inline constexpr std::string_view kTcpTransport = "tcp";
inline constexpr std::string_view kMpiTransport = "mpi";
// It carries device calls only. Where it is forced, host calls choose their own transport.
inline constexpr std::string_view kDeviceTransport = "cuda_ipc";

// Those that `auto` tries, best first.
inline constexpr std::string_view kHostTransports[] = {kSharedMemoryTransport, kUcxTransport,
                                                       kTcpTransport, kMpiTransport};

// It works within one host only, and lends its memory, where the others pump bytes through.
constexpr bool is_mapped(std::string_view transport) { return transport == kSharedMemoryTransport; }

// Those of the user's own modules.
std::vector<std::string> added_transports(const ModulePath& path);

// Whether `auto` has reason to try it on this rank.
bool worth_trying(std::string_view transport, const Exchange& exchange);

// The module of any transport but mpi, which belongs to the exchange. Throws if there is none.
const transport::Module& transport_module(std::string_view transport, const ModulePath& path);

// Empty if ranks of this host can read each other's memory.
std::string why_no_single_copy();

// Such as "shm+tcp", or "none". Ends in a null character, and is never freed.
std::string_view joined_names(std::span<const std::string_view> names);

}  // namespace ringfold::detail
