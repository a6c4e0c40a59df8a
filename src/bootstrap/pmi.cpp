// Version 1 of PMI's wire protocol: lines of words of the form name=value.

#include <sys/stat.h>
#include <unistd.h>

#include <mutex>
#include <optional>

#include "base/errors.hpp"
#include "bootstrap/conversation.hpp"
#include "bootstrap/noticeboard.hpp"
#include "bootstrap/patience.hpp"

namespace ringfold::detail {
namespace {

constexpr const char* kPartner = "the launcher's PMI server";

std::string field(const std::string& line, std::string_view name) {
  const std::string start = fmt::format(" {}=", name);
  const std::size_t found = (" " + line).find(start);
  if (found == std::string::npos) return {};
  const std::size_t begin = found + start.size() - 1;
  return line.substr(begin, line.find(' ', begin) - begin);
}

std::string ask(const Conversation& server, const std::string& request, std::string_view answer) {
  server.say(request + "\n");
  std::string line = server.hear_line();
  const std::string status = field(line, "rc");
  if (field(line, "cmd") != answer || (!status.empty() && status != "0")) {
    fail(ErrorCode::system, "{} answered \"{}\" to {}; set MASTER_ADDR and MASTER_PORT instead",
         kPartner, line, request.substr(0, request.find(' ')));
  }
  return line;
}

std::optional<ino_t> identity_of(int socket) {
  struct stat status {};
  if (fstat(socket, &status) != 0 || !S_ISSOCK(status.st_mode)) return std::nullopt;
  return status.st_ino;
}

// A launcher takes a process that has spoken and not said goodbye for one that crashed. Goodbye
// closes the socket, which MPI may yet need, so it waits for exit; MPI may have said it by then.
class Session {
 public:
  Session(int socket, const Conversation& server) : socket_(socket) {
    ask(server, "cmd=init pmi_version=1 pmi_subversion=1", "response_to_init");
    space_ = field(ask(server, "cmd=get_my_kvsname", "my_kvsname"), "kvsname");
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  ~Session() {
    if (getpid() != process_ || identity_of(socket_) != identity_) return;
    try {
      ask({socket_, kPartner, deadline_after(kAnswerTime)}, "cmd=finalize", "finalize_ack");
    } catch (const std::exception&) {
      // The launcher has ended the job.
    }
  }

  const std::string& space() const { return space_; }

 private:
  int socket_;
  pid_t process_ = getpid();
  std::optional<ino_t> identity_ = identity_of(socket_);
  std::string space_;
};

class PmiBoard final : public Noticeboard {
 public:
  PmiBoard(int socket, int rank) : socket_(socket), rank_(rank) {}

  std::string share(const std::string& key, const std::string& text, Deadline deadline) override {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    const Conversation server(socket_, kPartner, deadline);
    static const Session session(socket_, server);
    const std::string entry = fmt::format("kvsname={} key={}", session.space(), key);
    if (rank_ == 0) ask(server, fmt::format("cmd=put {} value={}", entry, text), "put_result");
    ask(server, "cmd=barrier_in", "barrier_out");
    return field(ask(server, "cmd=get " + entry, "get_result"), "value");
  }

 private:
  int socket_;
  int rank_;
};

}  // namespace

std::unique_ptr<Noticeboard> open_pmi(int socket, int rank) {
  if (!identity_of(socket)) {
    fail(ErrorCode::invalid_setting,
         "PMI_FD is {}, which is no open socket: a wrapper or MPI_Finalize has closed it; set "
         "MASTER_ADDR and MASTER_PORT instead",
         socket);
  }
  return std::make_unique<PmiBoard>(socket, rank);
}

}  // namespace ringfold::detail
