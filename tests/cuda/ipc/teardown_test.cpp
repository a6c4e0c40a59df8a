// The simulator aborts if memory is freed while a peer has it open, or if a free waits for a kernel
// that never ends; a kernel that touches freed memory faults.
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "tests/cuda/ipc/harness.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"
#include "transports/cuda_ipc/holdings.hpp"

namespace ringfold::test {
namespace {

namespace device = detail::device;

// What a rank needs to launch a small transfer.
struct Workplace {
  explicit Workplace(int device) : on(device) {}

  device::OnDevice on;
  device::PinnedMemory data = device::allocate_pinned(8, "a test");
  device::OwnedStream stream = device::make_stream();
};

TEST_CASE("ranks end their group in every order, without waiting for each other") {
  const Ranks kind = GENERATE(from_range(kBothKinds));
  const char* machine = GENERATE("access=1", "access=0");
  CHECK(run_members(machine, 3, kind, [](Member& me) {
          std::array order = {0, 1, 2};
          do {
            auto backend = me.prepare();
            for (const int leaver : order) {
              if (leaver == me.rank) backend.reset();
              me.meet();
            }
            me.settle();
            EXPECT(sim::live_objects() == sim::LiveObjects{});
          } while (std::ranges::next_permutation(order).found);
        }) == kNoFailures);
}

TEST_CASE("a peer may still store into the memory of a rank that has left") {
  const Ranks kind = GENERATE(from_range(kBothKinds));
  const char* machine = GENERATE("access=1", "access=0");
  CHECK(run_members(machine, 2, kind, [](Member& me) {
          const Workplace own(me.rank);
          auto backend = me.prepare();
          if (me.rank == 0) {
            backend.reset();
            prepare_alone(0);
          }
          me.meet();
          if (me.rank == 0) return me.meet();
          launch(*backend, {send_to(0, own.data.get(), 8)}, own.stream.get());
          CUDA(cudaStreamSynchronize(own.stream.get()));
          EXPECT(backend->status().sent_bytes == 8);
          me.meet();
        }) == kNoFailures);
}

TEST_CASE("a group ends while another group's kernel waits on the same GPU") {
  const Ranks kind = GENERATE(from_range(kBothKinds));
  CHECK(run_members("", 2, kind, [](Member& me) {
          me.setup.device = 0;
          const Workplace own(0);
          const auto lasting = me.prepare();
          auto brief = me.prepare();
          if (me.rank == 0)
            launch(*lasting, {receive_from(1, own.data.get(), 8)}, own.stream.get());
          me.meet();
          const auto waits = sim::counters(sim::Callers::this_thread).synchronizations;
          brief.reset();
          EXPECT(sim::counters(sim::Callers::this_thread).synchronizations == waits);
          me.meet();
          if (me.rank == 1) launch(*lasting, {send_to(0, own.data.get(), 8)}, own.stream.get());
          CUDA(cudaStreamSynchronize(own.stream.get()));
          me.meet();
        }) == kNoFailures);
}

TEST_CASE("a rank waits for the device only while all its peers are preparing too") {
  CHECK(run_members("", 2, Ranks::threads, [](Member& me) {
          const auto waits = [] {
            return sim::counters(sim::Callers::this_thread).synchronizations;
          };
          std::vector<std::uint64_t> by_round;
          me.after_contribution = [&] { by_round.push_back(waits()); };
          const auto backend = me.prepare();
          EXPECT(by_round.front() == 0 && by_round.back() == waits() && waits() > 0);
        }) == kNoFailures);
}

TEST_CASE("groups that come and go hold no more and more memory") {
  const Ranks kind = GENERATE(from_range(kBothKinds));
  const bool with_lasting = GENERATE(false, true);
  CHECK(run_members("access:0:1=0", 3, kind, [&](Member& me) {
          const auto lasting = with_lasting ? me.prepare() : nullptr;
          sim::LiveObjects first;
          for (int time = 0; time < 5; ++time) {
            const auto backend = me.prepare();
            if (time == 0) first = sim::live_objects();
            EXPECT(sim::live_objects() == first);
            me.meet();
          }
          if (lasting) me.trade(*lasting);
        }) == kNoFailures);
}

TEST_CASE("a graph keeps an ended group's memory, and its replay ends at once") {
  CHECK(run_members("", 2, kDefaultRanks, [](Member& me) {
          {
            const Workplace own(me.rank);
            cudaStream_t stream = own.stream.get();
            auto backend = me.prepare();
            cudaGraph_t graph = nullptr;
            cudaGraphExec_t replay = nullptr;
            CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
            launch(*backend, {receive_from(1 - me.rank, own.data.get(), 8)}, stream);
            CUDA(cudaStreamEndCapture(stream, &graph));
            CUDA(cudaGraphInstantiate(&replay, graph));
            CUDA(cudaGraphDestroy(graph));
            backend.reset();
            me.settle();
            EXPECT(sim::live_objects().device_allocations > 0);
            CUDA(cudaGraphLaunch(replay, stream));
            CUDA(cudaStreamSynchronize(stream));
            CUDA(cudaGraphExecDestroy(replay));
          }
          // The graph lets go on a thread of the runtime's.
          await([&] {
            me.settle();
            const bool empty = sim::live_objects() == sim::LiveObjects{};
            return me.setup.gather([&] { return std::string(empty ? "" : "held"); }) ==
                   std::vector<std::string>(2);
          });
        }) == kNoFailures);
}

TEST_CASE("a killed peer's survivor ends its waiting kernel and frees everything", kOfProcesses) {
  const char* machine = GENERATE("access=1", "access=0");
  CHECK(run_members(machine, 2, Ranks::processes, [](Member& me) {
          {
            const Workplace own(me.rank);
            auto backend = me.prepare();
            if (me.rank == 1) raise(SIGKILL);
            launch(*backend, {send_to(1, own.data.get(), 8), receive_from(1, own.data.get(), 8)},
                   own.stream.get());
            backend.reset();
            CUDA(cudaStreamSynchronize(own.stream.get()));
          }
          await([] {
            prepare_alone(0);
            return sim::live_objects() == sim::LiveObjects{};
          });
        }) == "rank 1 died of signal 9\n");
}

TEST_CASE("a forked child is another process, and leaves its parent's group alone", kOfProcesses) {
  CHECK(run_members("", 2, Ranks::processes, [](Member& me) {
          auto backend = me.prepare();
          const device::Identity parent = device::process_identity();
          const pid_t child = fork();
          if (child == 0) {
            backend.reset();
            _exit(device::process_identity() == parent ? 1 : 0);
          }
          int status = -1;
          EXPECT(waitpid(child, &status, 0) == child && status == 0);
          EXPECT(device::process_identity() == parent);
          me.trade(*backend);
        }) == kNoFailures);
}

}  // namespace
}  // namespace ringfold::test
