// A rank that measures MPI_Allreduce for bench/on-the-wire. See tests/cluster/meter.hpp.

#include <fmt/core.h>
#include <mpi.h>

#include "tests/cluster/meter.hpp"

namespace {

template <typename T>
void all_reduce(std::span<T> data, MPI_Datatype type, MPI_Op op) {
  MPI_Allreduce(MPI_IN_PLACE, data.data(), static_cast<int>(data.size()), type, op, MPI_COMM_WORLD);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    ringfold::test::Metered mpi{
        .barrier = [] { MPI_Barrier(MPI_COMM_WORLD); },
        .sum =
            [](std::span<float> data) {
              all_reduce(data, MPI_FLOAT, MPI_SUM);
              return "default";
            },
        .maximum = [](std::span<double> data) { all_reduce(data, MPI_DOUBLE, MPI_MAX); }};
    MPI_Comm_rank(MPI_COMM_WORLD, &mpi.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &mpi.ranks);
    ringfold::test::meter(mpi, {argv + 1, argv + argc});
    return MPI_Finalize();
  } catch (const std::exception& error) {
    fmt::print(stderr, "metered_mpi: {}\n", error.what());
    return MPI_Abort(MPI_COMM_WORLD, 1);
  }
}
