// ringfold's C++ API, which has bfloat16 where MPI does not.

#include "library.hpp"
#include "ringfold/mpi.hpp"
#include "ringfold/ringfold.hpp"

namespace peers {
namespace {

class RingfoldLibrary final : public Library {
 public:
  std::string version() const override { return "ringfold " + std::string(ringfold::version()); }
  bool has(Collective /*collective*/) const override { return true; }

  void run(const Call& call) override {
    const auto floats = [](void* data, int count) {
      return ringfold::Buffer(data, count, ringfold::DataType::float32);
    };
    switch (call.collective) {
      case Collective::all_reduce: world_.all_reduce(floats(call.output, call.count)); break;
      case Collective::all_reduce_bf16:
        world_.all_reduce(ringfold::Buffer(call.output, call.count, ringfold::DataType::bfloat16));
        break;
      case Collective::reduce_scatter:
        world_.reduce_scatter(floats(call.input, call.count), floats(call.output, call.share));
        break;
      case Collective::all_gather:
        world_.all_gather(floats(call.input, call.share), floats(call.output, call.count));
        break;
      case Collective::broadcast: world_.broadcast(floats(call.output, call.count), 0); break;
      case Collective::all_to_all:
        world_.all_to_all(floats(call.input, call.count), floats(call.output, call.count));
        break;
    }
  }

 private:
  ringfold::Communicator world_ = ringfold::from_mpi(MPI_COMM_WORLD).world();
};

}  // namespace

std::unique_ptr<Library> open_library(const Job& /*job*/) {
  return std::make_unique<RingfoldLibrary>();
}

}  // namespace peers
