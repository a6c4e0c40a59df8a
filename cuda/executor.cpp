#include "cuda/executor.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>
#include <vector>

#include "base/errors.hpp"
#include "cuda/assembler.hpp"
#include "cuda/kernels/interpreter.hpp"
#include "cuda/runtime/runtime.hpp"
#include "cuda/sequencer.hpp"

namespace ringfold::detail::device {
namespace {

// Enough warps for receiving, sending and the clerk to have one each. Fewer threads pass a barrier
// sooner, so a small call gets no more.
constexpr std::uint64_t kLeastThreads = 128;
constexpr std::uint64_t kBytesPerThread = 8;

constexpr std::size_t round_up(std::size_t bytes) { return (bytes + 255) / 256 * 256; }

// Where each part lies in the executor's one allocation.
class Parts {
 public:
  std::size_t add(std::size_t bytes) { return std::exchange(bytes_, bytes_ + round_up(bytes)); }
  std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_ = 0;
};

std::vector<Port> ports_of(const Executor::Setup& setup) {
  std::vector<Port> ports;
  for (std::uint32_t block = 0; block < setup.geometry.blocks; ++block) {
    const std::size_t mailbox = block * setup.geometry.mailbox_bytes();
    for (const Wire& wire : setup.wires) {
      ports.push_back({.inbox = wire.inbox + mailbox,
                       .outbox = wire.outbox + mailbox,
                       .sent = kFirstCount,
                       .released = kFirstCount,
                       .received = kFirstCount,
                       .peer = static_cast<std::uint16_t>(wire.peer),
                       .proxied = wire.proxied});
    }
  }
  return ports;
}

Ledger first_ledger() {
  Ledger ledger{};
  std::ranges::fill(ledger.waits, kFirstCount);
  return ledger;
}

template <typename Item>
void upload(std::byte* to, const std::vector<Item>& items, cudaStream_t stream) {
  if (items.empty()) return;
  constexpr std::string_view kAction = "copying plans to the device";
  check(cudaMemcpyAsync(to, items.data(), items.size() * sizeof(Item), cudaMemcpyHostToDevice,
                        stream),
        kAction);
  check(cudaStreamSynchronize(stream), kAction);
}

// The elements in the longest block.
std::uint64_t longest_of_cut(const AssembledRoutine& routine, std::uint64_t count) {
  if (routine.starts.empty()) return count == 0 ? 0 : (count - 1) / routine.code.blocks + 1;
  __extension__ using Wide = unsigned __int128;
  std::uint64_t longest = 0;
  std::uint64_t previous = 0;
  for (const Fraction& start : routine.starts) {
    const auto bound =
        static_cast<std::uint64_t>(Wide{count} * start.numerator / start.denominator);
    longest = std::max(longest, bound - std::exchange(previous, bound));
  }
  return longest;
}

// Appends the bounds of one side, and returns the elements in its longest block.
std::uint64_t line_up(std::vector<std::uint64_t>& bounds, std::uint32_t blocks,
                      const std::size_t* counts, std::size_t each) {
  std::uint64_t longest = 0;
  bounds.push_back(0);
  for (std::uint32_t block = 0; block < blocks; ++block) {
    const std::uint64_t count = counts != nullptr ? counts[block] : each;
    bounds.push_back(bounds.back() + count);
    longest = std::max(longest, count);
  }
  return longest;
}

template <typename Arguments>
void launch_kernel(const void* kernel, std::uint32_t blocks, std::uint32_t threads,
                   Arguments& arguments, cudaStream_t stream) {
  void* pointer = &arguments;
  check(cudaLaunchKernel(kernel, dim3(blocks), dim3(threads), &pointer, 0, stream),
        "launching a kernel");
}

}  // namespace

KernelLimits load_kernels() {
  check(load_interpreter(), "loading the kernels");
  constexpr std::string_view kAction = "asking how many blocks the device can hold";
  int device = 0;
  int processors = 0;
  check(cudaGetDevice(&device), kAction);
  check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device), kAction);

  std::vector<const void*> kernels{batch_kernel()};
  for (const DataType type : kDataTypes) kernels.push_back(collective_kernel(type));
  kernels.push_back(collective_kernel(DataType::opaque));
  int threads = kMaxThreads;
  for (const void* kernel : kernels) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), kAction);
    threads = std::min(threads, attributes.maxThreadsPerBlock);
  }
  int each = std::numeric_limits<int>::max();
  for (const void* kernel : kernels) {
    int blocks = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0), kAction);
    each = std::min(each, blocks);
  }
  return {threads, each * processors};
}

struct Executor::State {
  explicit State(const Setup& setup);

  Setting next_setting(std::chrono::milliseconds timeout);
  // Fills in how the blocks are cut, and returns the elements in the longest.
  std::uint64_t lay_out(const AssembledRoutine& routine, const Launch& launch,
                        CollectiveArguments& arguments);
  // Puts the words in `inline_words` if they fit, and otherwise in the table.
  void pass(std::span<const std::uint64_t> words, std::span<std::uint64_t> inline_words,
            cudaStream_t stream) const;
  std::uint32_t blocks_for(std::uint64_t slices) const;
  std::uint32_t threads_for(std::uint64_t step_bytes) const;

  int rank;
  int ranks;
  PortIndex port_index;
  BatchAssembler batches;
  Sequencer sequencer;
  std::vector<AssembledRoutine> routines;
  // Of the uneven call in progress.
  std::vector<std::uint64_t> bounds;

  DeviceMemory memory;
  Setting setting{};
  std::uint64_t* table = nullptr;
  std::byte* scratch = nullptr;
  std::size_t scratch_bytes = 0;
};

Executor::State::State(const Setup& setup)
    : rank(setup.rank),
      ranks(setup.ranks),
      port_index(setup.ranks, setup.wires),
      batches(setup.rank, setup.ranks, setup.geometry),
      sequencer(setup.announce_launch) {
  const Geometry& geometry = setup.geometry;
  bounds.reserve(2 * (static_cast<std::size_t>(ranks) + 1));
  std::vector<std::uint64_t> code;
  std::size_t most_lanes = batches.most_lanes();
  std::size_t most_bounds = bounds.capacity();
  for (const Routine& routine : setup.routines) {
    const AssembledRoutine& assembled = routines.emplace_back(assemble(routine, port_index, code));
    most_lanes = std::max<std::size_t>(most_lanes, assembled.code.lanes);
    most_bounds = std::max<std::size_t>(most_bounds, assembled.code.blocks + 1);
    scratch_bytes = std::max(scratch_bytes, std::size_t{assembled.scratch_slots} * kBurst *
                                                largest_slice(geometry, assembled.longest_run));
  }
  scratch_bytes = round_up(scratch_bytes);
  const std::vector<Port> ports = ports_of(setup);
  const std::size_t overflow_bytes =
      round_up(most_lanes * sizeof(Cursor)) + round_up(most_bounds * sizeof(std::uint64_t));

  Parts parts;
  const std::size_t ledger_at = parts.add(sizeof(Ledger));
  const std::size_t ports_at = parts.add(ports.size() * sizeof(Port));
  const std::size_t code_at = parts.add(code.size() * sizeof(std::uint64_t));
  const std::size_t table_at = parts.add(batches.most_words() * sizeof(std::uint64_t));
  const std::size_t overflow_at = parts.add(geometry.blocks * overflow_bytes);
  const std::size_t scratch_at = parts.add(geometry.blocks * scratch_bytes);
  const BesideCaptures beside_captures;
  memory = allocate_device(parts.bytes(), "plans and their scratch");
  std::byte* const base = memory.get();
  const OwnedStream stream = make_stream();
  upload(base + ledger_at, std::vector{first_ledger()}, stream.get());
  upload(base + ports_at, ports, stream.get());
  upload(base + code_at, code, stream.get());

  for (AssembledRoutine& routine : routines) {
    routine.code.start = base + code_at + routine.first_word * sizeof(std::uint64_t);
  }
  table = reinterpret_cast<std::uint64_t*>(base + table_at);
  scratch = base + scratch_at;
  setting = {.ledger = reinterpret_cast<Ledger*>(base + ledger_at),
             .status = setup.status,
             .ports = reinterpret_cast<Port*>(base + ports_at),
             .overflow = base + overflow_at,
             .port_count = static_cast<std::uint32_t>(setup.wires.size()),
             .overflow_bytes = static_cast<std::uint32_t>(overflow_bytes),
             .geometry = geometry,
             .serial = kFirstCount,
             .proxied = std::any_of(setup.wires.begin(), setup.wires.end(),
                                    [](const Wire& wire) { return wire.proxied; })};
}

Setting Executor::State::next_setting(std::chrono::milliseconds timeout) {
  if (++setting.serial == 0) ++setting.serial;
  setting.timeout_ms = static_cast<std::uint64_t>(timeout.count());
  return setting;
}

std::uint64_t Executor::State::lay_out(const AssembledRoutine& routine, const Launch& launch,
                                       CollectiveArguments& arguments) {
  const std::uint32_t blocks = routine.code.blocks;
  bounds.clear();
  if (!has_block_per_rank(routine.collective)) {
    arguments.count = launch.count;
    return longest_of_cut(routine, launch.count);
  }
  if (launch.input_counts == nullptr && launch.output_counts == nullptr) {
    arguments.count = launch.count * blocks;
    return launch.count;
  }
  std::uint64_t longest =
      line_up(bounds, blocks,
              input_is_share(routine.collective) ? launch.output_counts : launch.input_counts,
              launch.count);
  if (routine.collective == Collective::all_to_all) {
    longest = std::max(longest, line_up(bounds, blocks, launch.output_counts, launch.count));
  }
  arguments.bound_count = static_cast<std::uint32_t>(bounds.size());
  return longest;
}

void Executor::State::pass(std::span<const std::uint64_t> words,
                           std::span<std::uint64_t> inline_words, cudaStream_t stream) const {
  if (words.size() <= inline_words.size()) {
    std::copy(words.begin(), words.end(), inline_words.begin());
    return;
  }
  for (std::size_t done = 0; done < words.size(); done += kFillWords) {
    const auto part = words.subspan(done, std::min<std::size_t>(kFillWords, words.size() - done));
    FillArguments fill{.ledger = setting.ledger,
                       .status = setting.status,
                       .serial = setting.serial,
                       .word_count = static_cast<std::uint32_t>(part.size()),
                       .to = table + done};
    std::copy(part.begin(), part.end(), fill.words);
    launch_kernel(fill_kernel(), 1, threads_for(0), fill, stream);
  }
}

std::uint32_t Executor::State::blocks_for(std::uint64_t slices) const {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(slices, setting.geometry.blocks));
}

std::uint32_t Executor::State::threads_for(std::uint64_t step_bytes) const {
  const std::uint64_t wanted = std::bit_ceil(std::max(step_bytes / kBytesPerThread, kLeastThreads));
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(wanted, setting.geometry.threads));
}

Executor::Executor(const Setup& setup) : state_(std::make_unique<State>(setup)) {}

Executor::~Executor() = default;

void Executor::launch(const Launch& launch, const std::shared_ptr<void>& resources) {
  State& state = *state_;
  const AssembledRoutine& routine = state.routines.at(launch.routine);
  const Geometry& geometry = state.setting.geometry;
  if (largest_slice(geometry, routine.longest_run) < kPieceAlignment) {
    fail(ErrorCode::invalid_argument,
         "the algorithm sends {} blocks at once, too many for the device's slots of {} bytes",
         routine.longest_run, geometry.slot_bytes);
  }
  const bool reducing = reduces(routine.collective);
  CollectiveArguments arguments{
      .setting = state.next_setting(launch.timeout),
      .code = routine.code,
      .envelope = {launch.envelope[0], launch.envelope[1], launch.envelope[2]},
      .input = launch.input,
      .output = launch.output,
      .scratch = state.scratch,
      .scratch_bytes = state.scratch_bytes,
      .factor = launch.reduction.factor,
      .element_bytes = launch.element_bytes,
      .ranks = static_cast<std::uint32_t>(state.ranks),
      .type = launch.type,
      .op = reducing ? launch.reduction.op : Op::sum,
      .input_is_share = input_is_share(routine.collective),
      .output_is_share = output_is_share(routine.collective),
      .counts_by_pair = launch.counts_by_pair,
      .reduces_one = reducing && state.ranks == 1 && launch.type == DataType::boolean,
      .table = state.table};
  arguments.setting.collectives = arguments.setting.calls = 1;
  arguments.setting.bound_bytes = launch.bound_bytes;
  const std::uint64_t longest = state.lay_out(routine, launch, arguments) * launch.element_bytes;
  const Slicing slicing = launch.counts_by_pair
                              ? fixed_slicing(geometry, routine.longest_run, longest)
                              : spread(geometry, routine.longest_run, longest);
  arguments.slices = slicing.slices;
  arguments.slice_shift = slicing.shift;
  const std::uint64_t slice_bytes = std::min(longest, std::uint64_t{1} << slicing.shift);

  const OnDevice on_device(state.sequencer.device());
  state.sequencer.begin(launch.stream, resources);
  state.pass(state.bounds, arguments.bounds, launch.stream);
  state.sequencer.announce();
  launch_kernel(collective_kernel(reducing ? launch.type : DataType::opaque),
                state.blocks_for(slicing.slices), state.threads_for(slice_bytes * state.ranks),
                arguments, launch.stream);
  state.sequencer.end();
}

void Executor::launch(const Batch& batch, const std::shared_ptr<void>& resources) {
  run(batch, resources, false);
}

bool Executor::skip_collective() {
  if (!state_->sequencer.ever_captured()) return false;
  const OnDevice on_device(state_->sequencer.device());
  const BesideCaptures beside_captures;
  // Destroying a stream does not wait for its work.
  const OwnedStream stream = make_stream();
  const Move nothing{.peer = state_->rank};
  run({.moves = {&nothing, 1}, .stream = stream.get()}, nullptr, true);
  return true;
}

void Executor::run(const Batch& batch, const std::shared_ptr<void>& resources, bool skips) {
  State& state = *state_;
  const BatchAssembler::Result code = state.batches.assemble(batch.moves, state.port_index);
  BatchArguments arguments{.setting = state.next_setting(batch.timeout),
                           .lanes = code.lanes,
                           .word_count = static_cast<std::uint32_t>(code.words.size()),
                           .table = state.table};
  arguments.setting.collectives = skips ? 1 : 0;
  arguments.setting.calls = skips ? 0 : code.calls;
  arguments.setting.bound_bytes = code.sent_bytes;

  const OnDevice on_device(state.sequencer.device());
  state.sequencer.begin(batch.stream, resources);
  state.pass(code.words, arguments.words, batch.stream);
  state.sequencer.announce();
  launch_kernel(batch_kernel(), state.blocks_for(code.most_slices),
                state.threads_for(code.longest_message), arguments, batch.stream);
  state.sequencer.end();
}

bool Executor::drained() noexcept { return state_->sequencer.query() != cudaErrorNotReady; }

void Executor::check_device() const {
  const cudaError_t state = state_->sequencer.query();
  if (state != cudaErrorNotReady) check(state, "running kernels on the group's device");
}

}  // namespace ringfold::detail::device
