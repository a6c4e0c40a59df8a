// The launcher forks a supervisor, which forks the ranks. All stay in the caller's process group,
// so a terminal treats the job as one program: rank 0 can read it, and Ctrl-C and Ctrl-Z reach
// everyone. The supervisor adopts orphans, so all its descendants, and only they, are the job. It
// also outlives a killed launcher for long enough to end them.

#include "launcher.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <map>
#include <optional>
#include <random>
#include <utility>

#include "failure.hpp"
#include "machine.hpp"
#include "process_tree.hpp"

namespace ringfold::cli {
namespace {

using namespace std::chrono_literals;

std::string random_token() {
  std::random_device device;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", device(), device(), device(), device());
}
using Clock = std::chrono::steady_clock;

// Ctrl-C stops a job within a second, whatever the grace period.
constexpr std::chrono::milliseconds kInterruptGrace = 600ms;
// How long to wait for killed processes; one stuck in the kernel may never go.
constexpr auto kKillPatience = 10s;
constexpr auto kTick = 20ms;
// Ctrl-Z and `fg` reach the processes one by one, so ranks may be seen stopped for a moment.
constexpr int kStoppedTicks = 25;
// Ranks that outlast the others by this much are named.
constexpr std::chrono::milliseconds kQuietLinger = 10s;

// What a rank threw, in memory that it shares with the supervisor.
using LastWords = std::array<char, 2048>;

sigset_t watched_signals() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    sigaddset(&set, signal);
  }
  struct sigaction hangup {};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&set, SIGHUP);  // Otherwise this runs under nohup.
  return set;
}

// The terminal sends its signals to the whole process group, so they need no forwarding.
bool from_keyboard(const siginfo_t& info) {
  return info.si_code == SI_KERNEL && (info.si_signo == SIGINT || info.si_signo == SIGQUIT);
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string describe_end(int wait_status) {
  if (WIFEXITED(wait_status)) return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  return fmt::format("was killed by signal {} ({})", signal, ::strsignal(signal));
}

bool is_stopped(pid_t child) {
  siginfo_t info{};
  return ::waitid(P_PID, child, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid == child;
}

// A free loopback port. While it is bound the kernel gives it to nobody else, and since it does not
// listen, rank 0 can bind it again with SO_REUSEADDR.
struct HeldPort {
  int socket = -1;
  int number = 0;
};

HeldPort hold_port() {
  const int fd = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  if (fd < 0 || ::setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(fd, generic, length) != 0 || ::getsockname(fd, generic, &length) != 0) {
    throw system_failure("cannot reserve a port on 127.0.0.1");
  }
  return {fd, ntohs(address.sin_port)};
}

// Lives as long as its process, whose end releases the port and the shared memory.
class Supervisor {
 public:
  Supervisor(const LaunchOptions& options, pid_t launcher, const sigset_t& rank_mask)
      : options_(options), launcher_(launcher), rank_mask_(rank_mask), port_(hold_port()) {
    void* memory = ::mmap(nullptr, sizeof(LastWords) * options.ranks, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw system_failure("cannot map memory");
    last_words_ = static_cast<LastWords*>(memory);
    if (options.bind && options.ranks > 1) shares_ = share_cores(allowed_cores(), options.ranks);

    // Losing stderr must not end the supervisor before the job.
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    ::sigprocmask(SIG_BLOCK, &broken_pipe, nullptr);
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    ::prctl(PR_SET_PDEATHSIG, SIGCHLD);  // Only a wake-up: run() looks at its parent.
  }

  int run(const std::function<int()>& rank_main) {
    start_ranks(rank_main);
    while (reap_all()) {
      if (::getppid() != launcher_) kill_within(0ms);
      if (options_.min_ranks > 0 && !kill_time_) end_stragglers();
      if (running_.empty() && !kill_time_) end_job(SIGTERM);
      if (kill_time_ && Clock::now() >= *kill_time_) {
        if (Clock::now() >= *kill_time_ + kKillPatience) break;
        // Again on every turn, since a process may fork while it is being killed.
        if (!running_.empty() && status_ == 0 && !succeeded_) status_ = 128 + stop_signal_;
        signal_job(SIGKILL);
      }
      await_signal();
    }
    return status_;
  }

 private:
  void start_ranks(const std::function<int()>& rank_main) {
    const pid_t supervisor = ::getpid();
    for (int rank = 0; rank < options_.ranks; ++rank) {
      const pid_t pid = ::fork();
      if (pid == 0) become_rank(rank, supervisor, rank_main);
      if (pid < 0) {
        complain(system_failure(fmt::format("cannot start rank {}", rank)).what());
        status_ = kExitFailure;
        end_job(SIGTERM);
        return;
      }
      running_[pid] = rank;
    }
  }

  [[noreturn]] void become_rank(int rank, pid_t supervisor, const std::function<int()>& rank_main) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != supervisor) ::_exit(kExitFailure);
    int status = kExitFailure;
    try {
      prepare_rank(rank);
      status = rank_main();
    } catch (const std::exception& error) {
      status = exit_status(error);
      std::snprintf(last_words_[rank].data(), sizeof(LastWords), "%s", error.what());
    }
    std::fflush(nullptr);
    ::_exit(status);
  }

  void prepare_rank(int rank) const {
    ::close(port_.socket);
    const std::pair<const char*, int> variables[] = {{"RANK", rank},
                                                     {"LOCAL_RANK", rank},
                                                     {"WORLD_SIZE", options_.ranks},
                                                     {"LOCAL_WORLD_SIZE", options_.ranks},
                                                     {"MASTER_PORT", port_.number}};
    for (const auto& [name, value] : variables) ::setenv(name, std::to_string(value).c_str(), 1);
    // Inside a job of torchrun, the port would be taken for that of its store.
    ::unsetenv("TORCHELASTIC_USE_AGENT_STORE");
    ::setenv("MASTER_ADDR", "127.0.0.1", 1);
    ::setenv("RINGFOLD_TOKEN", token_.c_str(), 0);
    if (rank != 0) {
      ::close(STDIN_FILENO);
      if (::open("/dev/null", O_RDONLY) < 0) throw system_failure("cannot open /dev/null");
    }
    if (!shares_.empty() && !bind_to(shares_[rank]) && rank == 0) {
      complain(system_failure("ranks run unbound, as binding to cores failed").what());
    }
    ::sigprocmask(SIG_SETMASK, &rank_mask_, nullptr);
  }

  void await_signal() {
    const timespec tick{.tv_nsec = std::chrono::nanoseconds(kTick).count()};
    siginfo_t info{};
    const bool ticks = kill_time_ || stopped_ticks_ > 0 || enough_since_;
    const int signal = ::sigtimedwait(&watched_, &info, ticks ? &tick : nullptr);
    if (signal == SIGCHLD) {
      // When several have ended, the signal names the first, which is the likely cause.
      if (info.si_pid > 0) reap(info.si_pid);
    } else if (signal == SIGUSR1 || signal == SIGUSR2) {
      for (const auto& [pid, rank] : running_) ::kill(pid, signal);
    } else if (signal > 0) {
      stop_signal_ = signal;
      if (!from_keyboard(info)) end_job(signal);
      kill_within(signal == SIGINT ? std::min(options_.grace, kInterruptGrace) : options_.grace);
    }
  }

  // Returns whether any child is left.
  bool reap_all() {
    pid_t pid = 0;
    while ((pid = reap(-1)) > 0) continue;
    return pid == 0;
  }

  pid_t reap(pid_t which) {
    int wait_status = 0;
    const pid_t pid = ::waitpid(which, &wait_status, WNOHANG);
    const auto ended = running_.extract(pid);
    if (!ended || status_ != 0 || succeeded_) return pid;
    if (wait_status == 0) {
      ++successes_;
    } else if (kill_time_) {
      status_ = shell_status(wait_status);  // It was told to end.
    } else {
      on_failure(ended.mapped(), wait_status);
    }
    return pid;
  }

  void on_failure(int rank, int wait_status) {
    const char* const words = last_words_[rank].data();
    const std::string message =
        *words != '\0' ? words : fmt::format("rank {} {}", rank, describe_end(wait_status));
    // Ranks often fail together, with the same words.
    if (message != std::exchange(last_message_, message)) complain(message);
    last_failure_ = shell_status(wait_status);
    if (options_.min_ranks > 0 && options_.ranks - ++failures_ >= options_.min_ranks) return;
    status_ = last_failure_;
    end_job(SIGTERM);
  }

  void end_stragglers() {
    const bool enough = successes_ >= options_.min_ranks;
    const bool only_stopped =
        successes_ + failures_ > 0 &&
        std::ranges::all_of(running_, [](const auto& one) { return is_stopped(one.first); });
    stopped_ticks_ = only_stopped ? stopped_ticks_ + 1 : 0;
    if (running_.empty()) return;
    if (stopped_ticks_ > kStoppedTicks) {
      for (const auto& [pid, rank] : running_)
        complain(fmt::format("rank {} is stopped, and the others have ended; ending it", rank));
    } else if (!enough || !(options_.ranks_end_together || have_lingered())) {
      return;
    }
    succeeded_ = enough;
    if (!enough) status_ = failures_ > 0 ? last_failure_ : kExitFailure;
    end_job(SIGTERM);
  }

  // A rank that is stuck, or stopped under a script, cannot be told from one that has work left.
  bool have_lingered() {
    const Clock::time_point now = Clock::now();
    if (!enough_since_) enough_since_ = now;
    const Clock::duration waited = now - *enough_since_;
    const std::chrono::milliseconds limit = options_.linger;
    if (waited >= std::min(kQuietLinger, limit / 2) && !std::exchange(named_lingerers_, true)) {
      for (const auto& [pid, rank] : running_) {
        complain(fmt::format(
            "rank {} still runs, though enough others have succeeded; --linger gives it {} s", rank,
            options_.linger.count()));
      }
    }
    if (waited < limit) return false;
    for (const auto& [pid, rank] : running_)
      complain(fmt::format("rank {} has outlasted --linger; ending it", rank));
    return true;
  }

  void end_job(int signal) {
    signal_job(signal);
    signal_job(SIGCONT);  // A stopped process could not act on it.
    kill_within(options_.grace);
  }

  void kill_within(std::chrono::milliseconds grace) {
    kill_time_ = std::min(kill_time_.value_or(Clock::time_point::max()), Clock::now() + grace);
  }

  void signal_job(int signal) const {
    const std::vector<pid_t> others = descendants();
    for (const auto& [pid, rank] : running_) ::kill(pid, signal);
    for (const pid_t pid : others) {
      if (!running_.contains(pid)) ::kill(pid, signal);
    }
  }

  const LaunchOptions options_;
  const pid_t launcher_;
  const sigset_t rank_mask_;
  const sigset_t watched_ = watched_signals();
  const HeldPort port_;
  const std::string token_ = random_token();
  LastWords* last_words_ = nullptr;
  std::vector<Cpus> shares_;
  std::map<pid_t, int> running_;
  // Set once the job is ending.
  std::optional<Clock::time_point> kill_time_;
  int stop_signal_ = SIGKILL;
  int status_ = 0;
  // What became of the ranks that have ended.
  int successes_ = 0;
  int failures_ = 0;
  int last_failure_ = 0;
  std::string last_message_;
  int stopped_ticks_ = 0;
  // Since when min_ranks have succeeded.
  std::optional<Clock::time_point> enough_since_;
  bool named_lingerers_ = false;
  // Whatever becomes of those that still run.
  bool succeeded_ = false;
};

int relay_signals(pid_t supervisor, const sigset_t& watched) {
  int wait_status = 0;
  while (::waitpid(supervisor, &wait_status, WNOHANG) == 0) {
    siginfo_t info{};
    const int signal = ::sigwaitinfo(&watched, &info);
    if (signal > 0 && signal != SIGCHLD && !from_keyboard(info)) ::kill(supervisor, signal);
  }
  if (WIFSIGNALED(wait_status)) complain("the job's supervisor " + describe_end(wait_status));
  return shell_status(wait_status);
}

}  // namespace

int launch(const LaunchOptions& options, const std::function<int()>& rank_main) {
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, exit statuses would be lost.
  const sigset_t watched = watched_signals();
  sigset_t original;
  ::sigprocmask(SIG_BLOCK, &watched, &original);
  std::fflush(nullptr);

  const pid_t launcher = ::getpid();
  const pid_t supervisor = ::fork();
  if (supervisor < 0) throw system_failure("cannot start the job");
  if (supervisor > 0) return relay_signals(supervisor, watched);
  try {
    ::_exit(Supervisor(options, launcher, original).run(rank_main));
  } catch (const std::exception& error) {
    complain(error.what());
    ::_exit(kExitFailure);
  }
}

}  // namespace ringfold::cli
