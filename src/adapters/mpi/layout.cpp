#include "adapters/mpi/layout.hpp"

#include <algorithm>
#include <climits>
#include <mutex>

#include "adapters/mpi/shape.hpp"

namespace ringfold::detail::dropin {
namespace {

// MPI_Pack counts bytes in an int.
constexpr std::size_t kPiece = std::size_t{1} << 30;

// The buffer may be MPI_BOTTOM, which is null.
std::byte* displaced(void* buffer, MPI_Count offset) {
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(buffer) + offset);
}

// A committed structure, freed at the end of its scope.
class Structure {
 public:
  Structure(int blocks, const int* lengths, const MPI_Aint* offsets, const MPI_Datatype* types) {
    check(mpi.Type_create_struct(blocks, lengths, offsets, types, &type_), "Type_create_struct");
    mpi.Type_commit(&type_);
  }
  Structure(const Structure&) = delete;
  Structure& operator=(const Structure&) = delete;
  ~Structure() { mpi.Type_free(&type_); }

  MPI_Datatype type() const { return type_; }

 private:
  MPI_Datatype type_{};
};

Structure many_bytes(std::size_t bytes) {
  const int piece_length = kPiece;
  const MPI_Aint start = 0;
  MPI_Datatype byte = MPI_BYTE;
  const Structure piece(1, &piece_length, &start, &byte);
  const int lengths[] = {static_cast<int>(bytes / kPiece), static_cast<int>(bytes % kPiece)};
  const MPI_Aint offsets[] = {0, static_cast<MPI_Aint>(bytes - bytes % kPiece)};
  const MPI_Datatype types[] = {piece.type(), byte};
  return {2, lengths, offsets, types};
}

// A gather among one rank converts between any two datatypes, of any size.
void copy(const void* from, MPI_Datatype from_type, void* to, MPI_Datatype to_type) {
  // MPI allows one collective at a time on a communicator.
  static std::mutex turn;
  const std::lock_guard lock(turn);
  check(mpi.ordinary.Allgather(from, 1, from_type, to, 1, to_type, MPI_COMM_SELF), "Allgather");
}

}  // namespace

void Run::lay_out(std::size_t count, MPI_Datatype type, MPI_Comm comm) {
  const Shape shape(type);
  if (__builtin_mul_overflow(count, shape.size, &bytes_)) {
    throw Failure(MPI_ERR_COUNT, "the count is too large for any buffer");
  }
  if (bytes_ == 0) return;
  if (shape.is_one_run(static_cast<MPI_Count>(count))) {
    data_ = displaced(data_, shape.first_byte);
    return;
  }
  if (displaced(data_, shape.first_byte) == nullptr) {
    throw Failure(MPI_ERR_BUFFER, "a buffer is null");
  }
  items_ = {data_, count, type, shape.size, shape.extent, comm};
  data_ = copy_.take(bytes_);
  is_copy_ = true;
}

void Run::convert(Direction direction, std::size_t first, std::size_t count) const {
  const auto size = static_cast<std::size_t>(items_.size);
  const std::size_t at_once = std::max<std::size_t>(kPiece / size, 1);
  const bool packs = direction == Direction::pack;
  for (std::size_t item = first; item < first + count; item += at_once) {
    void* laid_out = displaced(items_.buffer, static_cast<MPI_Count>(item) * items_.extent);
    std::byte* packed = data_ + item * size;
    if (size > INT_MAX) {
      const Structure bytes = many_bytes(size);
      packs ? copy(laid_out, items_.type, packed, bytes.type())
            : copy(packed, bytes.type(), laid_out, items_.type);
      continue;
    }
    int items = static_cast<int>(std::min(at_once, first + count - item));
    const int bytes = static_cast<int>(items * size);
    const auto run = [&](void* buffer, MPI_Datatype type) {
      int position = 0;
      packs
          ? check(mpi.Pack(buffer, items, type, packed, bytes, &position, items_.comm), "Pack")
          : check(mpi.Unpack(packed, bytes, &position, buffer, items, type, items_.comm), "Unpack");
    };
    if (laid_out != MPI_BOTTOM) {
      run(laid_out, items_.type);
      continue;
    }
    // MPICH's MPI_Pack refuses MPI_BOTTOM, so the addresses are made relative to another.
    const MPI_Aint back = -reinterpret_cast<MPI_Aint>(packed);
    const Structure relative(1, &items, &back, &items_.type);
    items = 1;
    run(packed, relative.type());
  }
}

}  // namespace ringfold::detail::dropin
