#include "adapters/mpi/shape.hpp"

#include <optional>
#include <vector>

namespace ringfold::detail::dropin {
namespace {

struct Envelope {
  explicit Envelope(MPI_Datatype type) {
#if MPI_VERSION >= 4
    check(mpi.Type_get_envelope_c(type, &integers, &addresses, &large_counts, &types, &combiner),
          "Type_get_envelope_c");
#else
    check(mpi.Type_get_envelope(type, &integers, &addresses, &types, &combiner),
          "Type_get_envelope");
#endif
  }

  bool is_predefined() const {
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
  }

  std::conditional_t<MPI_VERSION >= 4, MPI_Count, int> integers = 0, addresses = 0,
                                                       large_counts = 0, types = 0;
  int combiner = MPI_COMBINER_NAMED;
};

// The arguments with which a derived datatype was made.
struct Recipe {
  Recipe(MPI_Datatype type, const Envelope& sizes) : types(sizes.types) {
    std::vector<int> integers(sizes.integers);
    std::vector<MPI_Aint> addresses(sizes.addresses);
    std::vector<MPI_Count> large_counts(sizes.large_counts);
#if MPI_VERSION >= 4
    check(mpi.Type_get_contents_c(type, sizes.integers, sizes.addresses, sizes.large_counts,
                                  sizes.types, integers.data(), addresses.data(),
                                  large_counts.data(), types.data()),
          "Type_get_contents_c");
#else
    // Open MPI refuses null arrays.
    integers.reserve(1);
    addresses.reserve(1);
    check(mpi.Type_get_contents(type, sizes.integers, sizes.addresses, sizes.types, integers.data(),
                                addresses.data(), types.data()),
          "Type_get_contents");
#endif
    numbers.assign(integers.begin(), integers.end());
    numbers.insert(numbers.end(), addresses.begin(), addresses.end());
    numbers.insert(numbers.end(), large_counts.begin(), large_counts.end());
  }
  Recipe(const Recipe&) = delete;
  Recipe& operator=(const Recipe&) = delete;
  ~Recipe() {
    for (MPI_Datatype& type : types) {
      if (!Envelope(type).is_predefined()) mpi.Type_free(&type);
    }
  }

  // In the order of the constructor's arguments, for those that are read here.
  std::vector<MPI_Count> numbers;
  std::vector<MPI_Datatype> types;
};

// For the constructors that list their blocks: a count, the lengths, then the displacements.
bool blocks_adjoin(const Recipe& recipe, int combiner) {
  const bool one_length =
      combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
  const bool in_extents =
      combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK;
  const MPI_Count blocks = recipe.numbers[0];
  const MPI_Count* lengths = &recipe.numbers[1];
  const MPI_Count* displacements = lengths + (one_length ? 1 : blocks);
  std::optional<MPI_Count> end;
  for (MPI_Count block = 0; block < blocks; ++block) {
    const Shape part(recipe.types[combiner == MPI_COMBINER_STRUCT ? block : 0]);
    const MPI_Count length = lengths[one_length ? 0 : block];
    if (length == 0 || part.size == 0) continue;
    const MPI_Count start = displacements[block] * (in_extents ? part.extent : 1) + part.first_byte;
    if (start != end.value_or(start) || !part.is_one_run(length)) return false;
    end = start + length * part.size;
  }
  return true;
}

// For a datatype whose size is its span.
bool is_in_order(MPI_Datatype type) {
  const Envelope envelope(type);
  if (envelope.is_predefined()) return true;
  const Recipe recipe(type, envelope);
  const std::vector<MPI_Count>& numbers = recipe.numbers;
  const Shape part(recipe.types[0]);
  switch (envelope.combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED: return part.is_one_run(1);
    case MPI_COMBINER_CONTIGUOUS: return part.is_one_run(numbers[0]);
    case MPI_COMBINER_SUBARRAY: return part.extent == part.size && part.is_one_run(1);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR: {
      const MPI_Count unit = envelope.combiner == MPI_COMBINER_VECTOR ? part.extent : 1;
      return (numbers[0] == 1 || numbers[2] * unit == numbers[1] * part.size) &&
             part.is_one_run(numbers[1]);
    }
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_STRUCT: return blocks_adjoin(recipe, envelope.combiner);
    default: return false;
  }
}

}  // namespace

Shape::Shape(MPI_Datatype datatype) : type(datatype) {
  MPI_Count lower_bound = 0;
  check(mpi.Type_size_x(type, &size), "Type_size_x");
  check(mpi.Type_get_extent_x(type, &lower_bound, &extent), "Type_get_extent_x");
  check(mpi.Type_get_true_extent_x(type, &first_byte, &span), "Type_get_true_extent_x");
}

bool Shape::is_one_run(MPI_Count count) const {
  return size != 0 && size == span && (count == 1 || extent == size) && is_in_order(type);
}

}  // namespace ringfold::detail::dropin
