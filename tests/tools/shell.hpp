#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>

#include "base/descriptor.hpp"

namespace ringfold::test {

// A script running as a user would run it: in a session and an empty directory of its own, with
// the built `ringfold` on its PATH. Every wait throws if it hangs.
class Shell {
 public:
  enum class Input { nothing, terminal };

  explicit Shell(const std::string& script, Input input = Input::nothing);
  Shell(const Shell&) = delete;
  Shell& operator=(const Shell&) = delete;
  ~Shell();

  // The exit status, or minus the signal that killed the shell.
  int wait();

  // Whether the shell and all that it started have ended; or waits for that.
  bool all_gone() const;
  void await_all_gone() const;

  void await_file(const std::string& name) const;
  bool has_file(const std::string& name) const;
  std::string file(const std::string& name) const;
  std::string out() const { return file(".out"); }
  std::string err() const { return file(".err"); }

  void signal(int number) const;
  void type(const std::string& keys) const;

 private:
  std::filesystem::path directory_;
  // Hangs up when the last process that inherited its other end is gone.
  detail::Descriptor lifeline_;
  detail::Descriptor terminal_;
  pid_t pid_ = -1;
};

}  // namespace ringfold::test
