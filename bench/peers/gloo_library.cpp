// Gloo, called as PyTorch calls it. MPI only starts the ranks and lines them up.

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/broadcast.h>
#include <gloo/config.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include "library.hpp"
#include "shared.hpp"

namespace peers {
namespace {

class GlooLibrary final : public Library {
 public:
  explicit GlooLibrary(const std::string& folder)
      : context_(std::make_shared<gloo::rendezvous::Context>(world_rank(), world_size())) {
    gloo::rendezvous::FileStore store(folder);
    auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
    context_->connectFullMesh(store, device);
  }

  std::string version() const override {
    return "Gloo " + std::to_string(GLOO_VERSION_MAJOR) + "." + std::to_string(GLOO_VERSION_MINOR);
  }

  // PyTorch makes its reduce-scatter of an all-reduce.
  bool has(Collective collective) const override {
    return collective != Collective::all_reduce_bf16 && collective != Collective::reduce_scatter;
  }

  void run(const Call& call) override {
    auto* const input = static_cast<float*>(call.input);
    auto* const output = static_cast<float*>(call.output);
    if (call.collective == Collective::all_reduce) {
      gloo::AllreduceOptions options(context_);
      options.setOutput(output, call.count);
      options.setReduceFunction(
          static_cast<void (*)(void*, const void*, const void*, std::size_t)>(gloo::sum<float>));
      gloo::allreduce(options);
    } else if (call.collective == Collective::all_gather) {
      gloo::AllgatherOptions options(context_);
      options.setInput(input, call.share);
      options.setOutput(output, call.count);
      gloo::allgather(options);
    } else if (call.collective == Collective::broadcast) {
      gloo::BroadcastOptions options(context_);
      options.setOutput(output, call.count);
      options.setRoot(0);
      gloo::broadcast(options);
    } else {
      gloo::AlltoallOptions options(context_);
      options.setInput(input, call.count);
      options.setOutput(output, call.count);
      gloo::alltoall(options);
    }
  }

 private:
  std::shared_ptr<gloo::rendezvous::Context> context_;
};

}  // namespace

std::unique_ptr<Library> open_library(const Job& job) {
  return std::make_unique<GlooLibrary>(job.folder);
}

}  // namespace peers
