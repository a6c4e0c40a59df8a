#pragma once

#include "adapters/mpi/library.hpp"

namespace ringfold::detail::dropin {

// Where the bytes of a datatype lie.
struct Shape {
  explicit Shape(MPI_Datatype datatype);

  // Whether `count` items are side by side, without holes, and in the order in which MPI would
  // send them. It may say no for a datatype that is hard to see through.
  bool is_one_run(MPI_Count count) const;

  MPI_Datatype type;
  MPI_Count size = 0;
  // From one item to the next.
  MPI_Count extent = 0;
  MPI_Count first_byte = 0;
  // From the first byte to the last.
  MPI_Count span = 0;
};

}  // namespace ringfold::detail::dropin
