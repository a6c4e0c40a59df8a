#include "shell.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <thread>

namespace ringfold::test {
namespace {

template <typename Condition>
void await(const std::string& what, Condition holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(120);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("hung on " + what);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void require(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

}  // namespace

Shell::Shell(const std::string& script, Input input) {
  std::string directory = std::filesystem::temp_directory_path() / "ringfold-test-XXXXXX";
  require(::mkdtemp(directory.data()) != nullptr, "mkdtemp");
  directory_ = directory;
  int ends[2];
  require(::pipe2(ends, O_CLOEXEC) == 0, "pipe2");
  lifeline_.reset(ends[0]);
  const detail::Descriptor held_end(ends[1]);

  std::string input_path = "/dev/null";
  if (input == Input::terminal) {
    terminal_.reset(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
    require(terminal_ && ::unlockpt(terminal_.get()) == 0, "posix_openpt");
    input_path = ::ptsname(terminal_.get());
  }
  // The first terminal that a session's leader opens becomes its controlling terminal.
  const std::string full_script = "cd '" + directory + "' && exec <" + input_path +
                                  " >.out 2>.err\nPATH='" RINGFOLD_BIN_DIR "':$PATH\n" + script;
  pid_ = ::fork();
  require(pid_ >= 0, "fork");
  if (pid_ > 0) return;
  ::setsid();
  for (const int number : {SIGINT, SIGHUP, SIGPIPE}) std::signal(number, SIG_DFL);
  ::fcntl(held_end.get(), F_SETFD, 0);
  ::execl("/bin/sh", "sh", "-c", full_script.c_str(), nullptr);
  ::_exit(127);
}

Shell::~Shell() {
  if (pid_ > 0) {
    ::kill(-pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

int Shell::wait() {
  int status = 0;
  await("the shell", [&] { return ::waitpid(pid_, &status, WNOHANG) == pid_; });
  pid_ = -1;
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

bool Shell::all_gone() const {
  pollfd event{.fd = lifeline_.get(), .events = POLLIN};
  return ::poll(&event, 1, 0) == 1;
}

void Shell::await_all_gone() const {
  await("a leftover process", [&] { return all_gone(); });
}

void Shell::await_file(const std::string& name) const {
  await(name, [&] { return has_file(name); });
}

bool Shell::has_file(const std::string& name) const {
  return std::filesystem::exists(directory_ / name);
}

std::string Shell::file(const std::string& name) const {
  std::string contents;
  std::getline(std::ifstream(directory_ / name), contents, '\0');
  return contents;
}

void Shell::signal(int number) const { require(pid_ > 0 && ::kill(pid_, number) == 0, "kill"); }

void Shell::type(const std::string& keys) const {
  require(::write(terminal_.get(), keys.data(), keys.size()) == std::ssize(keys), "write");
}

}  // namespace ringfold::test
