// Ranks may describe the same bytes with different datatypes, so ringfold is given only the bytes.
#pragma once

#include <cstddef>

#include "adapters/mpi/predefined.hpp"
#include "adapters/mpi/scratch.hpp"

namespace ringfold::detail::dropin {

// `count` items of a datatype as one run of bytes: the program's own if they lie so, else a copy.
class Run {
 public:
  Run(const void* buffer, std::size_t count, MPI_Datatype type, MPI_Comm comm)
      : data_(static_cast<std::byte*>(const_cast<void*>(buffer))) {
    const PredefinedType* simple = predefined.find_type(type);
    if (simple == nullptr || __builtin_mul_overflow(count, simple->bytes, &bytes_)) [[unlikely]] {
      lay_out(count, type, comm);
    }
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  std::byte* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }

  // From the program's buffer to data(), and back.
  void pack(std::size_t first, std::size_t count) const {
    if (is_copy_) convert(Direction::pack, first, count);
  }
  void pack() const {
    if (is_copy_) convert(Direction::pack, 0, items_.count);
  }
  void unpack() const {
    if (is_copy_) convert(Direction::unpack, 0, items_.count);
  }

 private:
  enum class Direction { pack, unpack };

  struct Items {
    void* buffer;
    std::size_t count;
    MPI_Datatype type;
    MPI_Count size;
    MPI_Count extent;
    MPI_Comm comm;
  };

  void lay_out(std::size_t count, MPI_Datatype type, MPI_Comm comm);
  void convert(Direction direction, std::size_t first, std::size_t count) const;

  std::byte* data_;
  std::size_t bytes_;
  bool is_copy_ = false;
  // Set only for a copy.
  Items items_;
  Scratch copy_;
};

}  // namespace ringfold::detail::dropin
