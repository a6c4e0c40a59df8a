#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>

#include "base/clock.hpp"
#include "base/descriptor.hpp"
#include "base/log.hpp"

namespace ringfold::detail {

// One rank's timeline, in the Trace Event format that Perfetto opens. The file is whole after every
// event, so it outlives a kill. For any thread.
class Trace {
 public:
  struct Event {
    int track = 0;
    std::string_view name;
    std::string_view detail;
    Deadline start;
    Deadline end;
    // Others on its track may begin or end meanwhile.
    bool overlaps = false;
  };

  // `setting` is RINGFOLD_TRACE. Throws if the file cannot be made.
  Trace(const std::string& setting, int rank, Log log);

  int add_track(std::string_view name);
  void add(const Event& event) noexcept;

 private:
  std::string stamp(Deadline time) const;
  void append(std::string_view events);

  const int rank_;
  const Log log_;
  const std::string path_;
  // Ranks on different hosts line up as well as their wall clocks do.
  const std::chrono::nanoseconds to_wall_time_;
  const std::size_t longest_file_;

  std::mutex mutex_;
  Descriptor file_;
  // Up to the closing bracket.
  std::size_t length_ = 0;
  int tracks_ = 0;
  std::uint64_t overlapping_ = 0;
};

}  // namespace ringfold::detail
