// Plain MPI. The same program is timed with each MPI, and with the drop-in preloaded.

#include <mpi.h>

#include <array>

#include "library.hpp"

namespace peers {
namespace {

class MpiLibrary final : public Library {
 public:
  std::string version() const override {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
    int length = 0;
    MPI_Get_library_version(text.data(), &length);
    const std::string all = text.data();
    return all.substr(0, all.find_first_of(",\n"));
  }

  bool has(Collective collective) const override {
    return collective != Collective::all_reduce_bf16;
  }

  void run(const Call& call) override {
    switch (call.collective) {
      case Collective::all_reduce:
        MPI_Allreduce(MPI_IN_PLACE, call.output, call.count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        break;
      case Collective::reduce_scatter:
        MPI_Reduce_scatter_block(call.input, call.output, call.share, MPI_FLOAT, MPI_SUM,
                                 MPI_COMM_WORLD);
        break;
      case Collective::all_gather:
        MPI_Allgather(call.input, call.share, MPI_FLOAT, call.output, call.share, MPI_FLOAT,
                      MPI_COMM_WORLD);
        break;
      case Collective::broadcast:
        MPI_Bcast(call.output, call.count, MPI_FLOAT, 0, MPI_COMM_WORLD);
        break;
      case Collective::all_to_all:
        MPI_Alltoall(call.input, call.share, MPI_FLOAT, call.output, call.share, MPI_FLOAT,
                     MPI_COMM_WORLD);
        break;
      case Collective::all_reduce_bf16: break;
    }
  }
};

}  // namespace

std::unique_ptr<Library> open_library(const Job& /*job*/) { return std::make_unique<MpiLibrary>(); }

}  // namespace peers
