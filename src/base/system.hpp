// Small services of the operating system.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <thread>

namespace ringfold::detail {

// From the kernel's cryptographic generator.
void fill_random(std::span<std::byte> bytes);

std::string host_name();

// Equal for processes that share a running kernel and a network namespace, whatever their host
// names say.
std::string host_identity();

bool has_rdma_device();

// Calls `write`. A broken pipe or a file size limit then only makes it fail, and raises no signal.
void without_write_signals(const std::function<void()>& write);

// Starts a named thread that never receives the host program's signals.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace ringfold::detail
