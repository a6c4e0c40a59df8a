#include "engine/health/trace.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <cerrno>
#include <filesystem>
#include <map>

#include "base/errors.hpp"
#include "base/system.hpp"

namespace ringfold::detail {
namespace {

constexpr std::size_t kLongestFile = std::size_t{1} << 30;
// Opening a pipe that nobody reads must not wait.
constexpr int kOpenFlags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK;

// Writing beyond the process's limit would raise SIGXFSZ.
std::size_t longest_file() {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  return std::min<std::size_t>(limit.rlim_cur, kLongestFile);
}

// "calls.json" gives "calls.rank3.json", and for the process's next context "calls.rank3.2.json".
std::string path_for(const std::string& setting, int rank) {
  std::string stem = setting;
  if (std::error_code ignored; std::filesystem::is_directory(setting, ignored)) stem += "/ringfold";
  if (stem.ends_with(".json")) stem.resize(stem.size() - 5);
  stem += fmt::format(".rank{}", rank);
  const ForkLock lock;
  static auto* const uses = new std::map<std::string, int>;
  const int use = ++(*uses)[stem];
  return use == 1 ? stem + ".json" : fmt::format("{}.{}.json", stem, use);
}

// A file server may stall, and fork() must not wait for it. A child that gets the file does no
// harm.
Descriptor create(const std::string& path) {
  const int file = ::open(path.c_str(), kOpenFlags, 0666);
  return Descriptor::open([file] { return file; });
}

// Names come from the program and need not be UTF-8, so only ASCII is kept.
std::string json_string(std::string_view text) {
  std::string escaped = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter >= ' ' && letter <= '~' ? letter : '?';
  }
  return escaped + '"';
}

std::string microseconds(std::chrono::nanoseconds time) {
  return fmt::format("{}.{:03}", time.count() / 1000, time.count() % 1000);
}

}  // namespace

Trace::Trace(const std::string& setting, int rank, Log log)
    : rank_(rank),
      log_(log),
      path_(path_for(setting, rank)),
      to_wall_time_(std::chrono::system_clock::now().time_since_epoch() -
                    Clock::now().time_since_epoch()),
      longest_file_(longest_file()),
      file_(create(path_)) {
  if (!file_) {
    fail(ErrorCode::invalid_setting, "RINGFOLD_TRACE is \"{}\", but {} cannot be written: {}",
         setting, path_, describe_errno(errno));
  }
  append(fmt::format(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":{}}}}})",
                     rank_ + 1, json_string(fmt::format("rank {} on {}", rank_, host_name()))));
}

int Trace::add_track(std::string_view name) {
  const std::lock_guard lock(mutex_);
  append(fmt::format(R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":{}}}}})",
                     rank_ + 1, ++tracks_, json_string(name)));
  return tracks_;
}

std::string Trace::stamp(Deadline time) const {
  return microseconds(time.time_since_epoch() + to_wall_time_);
}

void Trace::add(const Event& event) noexcept {
  try {
    // The viewer takes process 0 for the kernel.
    const std::string common = fmt::format(R"("cat":"ringfold","name":{},"pid":{},"tid":{})",
                                           json_string(event.name), rank_ + 1, event.track);
    const std::string start = fmt::format(R"({},"ts":{},"args":{{"call":{}}})", common,
                                          stamp(event.start), json_string(event.detail));
    const std::lock_guard lock(mutex_);
    if (!event.overlaps) {
      return append(
          fmt::format(R"({{"ph":"X",{},"dur":{}}})", start, microseconds(event.end - event.start)));
    }
    const std::string id = fmt::format(R"("id2":{{"local":"{:#x}"}})", ++overlapping_);
    append(fmt::format(R"({{"ph":"b",{0},{1}}},{{"ph":"e",{0},{2},"ts":{3}}})", id, start, common,
                       stamp(event.end)));
  } catch (const std::exception&) {
    // A call must not fail for want of memory to trace it.
  }
}

void Trace::append(std::string_view events) {
  if (!file_) return;
  constexpr std::string_view kEnd = "]\n";
  const std::string text = fmt::format("{}\n{}{}", length_ == 0 ? '[' : ',', events, kEnd);
  const auto put = [&](std::string_view bytes) {
    return ::pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(length_)) ==
           std::ssize(bytes);
  };
  errno = length_ + text.size() <= longest_file_ ? ENOSPC : EFBIG;
  if (errno != EFBIG && put(text)) {
    length_ += text.size() - kEnd.size();
    return;
  }
  const std::string reason = describe_errno(errno);
  const bool whole = length_ != 0 && put(kEnd) &&
                     ::ftruncate(file_.get(), static_cast<off_t>(length_ + kEnd.size())) == 0;
  file_.reset();
  log_(LogLevel::warn, "the trace in {} {} here: {}", path_, whole ? "ends" : "breaks off", reason);
}

}  // namespace ringfold::detail
