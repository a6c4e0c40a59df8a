// Two hosts, which are private network namespaces joined by a veth pair called "wire". They are
// 10.9.0.1 and 10.9.0.2, or fd09::1 and fd09::2.
#pragma once

#include <functional>
#include <string>

#include "base/descriptor.hpp"

namespace ringfold::test {

class TwoHosts {
 public:
  // Leaves this process on the first.
  TwoHosts();

  void enter(int host) const;
  // For a process with one thread. Its /sys, where UCX looks for devices, follows it.
  void move_to(int host) const;
  // Pulls the second host's plug, and leaves this thread on the first.
  void cut() const;

  // On the host that this thread is on.
  static void write_file(const char* path, const std::string& text);
  static void shell(const std::string& commands);

 private:
  detail::Descriptor hosts_[2];
};

// Runs the body in a process of its own, and returns what went wrong. If this machine allows no
// such hosts, it prints that the test is skipped.
[[nodiscard]] std::string run_on_two_hosts(const std::function<void(const TwoHosts&)>& body);

}  // namespace ringfold::test
