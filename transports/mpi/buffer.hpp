// MPI cannot call off a send, nor a receive that has begun, so it is only ever given memory of our
// own, which stays until MPI has done with it.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

namespace ringfold::detail::mpi {

class Buffer {
 public:
  Buffer() = default;
  // Not zeroed. Large ones are recycled, so that their pages stay mapped and registered.
  explicit Buffer(std::size_t bytes);
  explicit Buffer(std::string_view contents);

  std::byte* data() const { return memory_.get(); }
  std::size_t size() const { return memory_ ? memory_.get_deleter().bytes : 0; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size()}; }

 private:
  struct Release {
    void operator()(std::byte* memory) const noexcept;
    std::size_t bytes;
  };

  std::unique_ptr<std::byte, Release> memory_;
};

}  // namespace ringfold::detail::mpi
