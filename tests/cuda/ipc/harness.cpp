#include "tests/cuda/ipc/harness.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <thread>

#include "base/wire.hpp"
#include "cuda/cuda_backend.hpp"
#include "tests/support/job.hpp"

namespace ringfold::test {

namespace device = detail::device;

// A rank is at most one round ahead of another, so two records are enough.
struct Table::Seat {
  static constexpr int kCount = 8;

  std::atomic<int> round;
  std::array<std::size_t, 2> bytes;
  std::array<std::array<char, 4096>, 2> records;
};

Table::Table() {
  void* memory = mmap(nullptr, Seat::kCount * sizeof(Seat), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  EXPECT(memory != MAP_FAILED);
  seats_ = static_cast<Seat*>(memory);
}

Table::~Table() { munmap(seats_, Seat::kCount * sizeof(Seat)); }

std::vector<std::string> Table::swap(int rank, int size, const std::string& own) {
  Seat& seat = seats_[rank];
  const int round = seat.round + 1;
  auto& record = seat.records[round % 2];
  EXPECT(size <= Seat::kCount && own.size() <= record.size());
  seat.bytes[round % 2] = own.copy(record.data(), own.size());
  seat.round = round;

  std::vector<std::string> records;
  for (const Seat& other : std::span(seats_, size)) {
    for (int turn = 0; turn < 200 && other.round < round; ++turn) std::this_thread::yield();
    await([&] { return other.round >= round; });
    records.emplace_back(other.records[round % 2].data(), other.bytes[round % 2]);
  }
  return records;
}

Member::Member(Table& table, int own_rank, int ranks) : rank(own_rank), size(ranks), table_(table) {
  setup.device = setup.rank = rank;
  setup.world_ranks.resize(size);
  std::iota(setup.world_ranks.begin(), setup.world_ranks.end(), 0);
  setup.hosts.resize(size);
  setup.log = detail::Log(detail::LogLevel::off, rank);
  setup.gather = [this](const auto& contribute) { return gather(contribute); };
  setup.announce_launch = [] {};
}

std::vector<std::string> Member::gather(const std::function<std::string()>& contribute) {
  detail::WireWriter own;
  try {
    const std::string contribution = contribute();
    own.value(ErrorCode{}).text(contribution);
  } catch (const Error& error) {
    own.value(error.code()).text(error.what());
  }
  if (after_contribution) after_contribution();

  std::vector<std::string> records = table_.swap(rank, size, own.bytes());
  for (int peer = 0; peer < size; ++peer) {
    detail::WireReader record(records[peer]);
    const auto code = record.value<ErrorCode>();
    records[peer] = std::string(record.text());
    if (code != ErrorCode{}) detail::blame(code, peer, "failed: {}", records[peer]);
  }
  return records;
}

std::unique_ptr<Backend> Member::open() const { return device::open_backend(setup); }

std::unique_ptr<Backend> Member::prepare() const {
  std::unique_ptr<Backend> backend = open();
  backend->connect({});
  return backend;
}

void Member::meet() const {
  setup.gather([] { return std::string(); });
}

void Member::trade(Backend& backend) const {
  const device::OnDevice on(backend.device());
  const std::size_t bytes = 5 * backend.topology().geometry.slot_bytes + 3;
  const device::PinnedMemory memory = device::allocate_pinned(2 * size * bytes, "a test");
  const auto sent = [&](int peer) { return memory.get() + 2 * peer * bytes; };
  const auto mark = [&](int from, int to) { return static_cast<std::byte>(1 + from * size + to); };
  std::vector<device::Move> moves;
  for (int peer = 0; peer < size; ++peer) {
    if (peer == rank || backend.path_to(peer) == Path::proxied) continue;
    std::fill_n(sent(peer), bytes, mark(rank, peer));
    moves.push_back(send_to(peer, sent(peer), bytes));
    moves.push_back(receive_from(peer, sent(peer) + bytes, bytes));
  }
  const device::OwnedStream stream = device::make_stream();
  meet();
  if (!moves.empty()) launch(backend, moves, stream.get());
  CUDA(cudaStreamSynchronize(stream.get()));
  meet();
  for (const device::Move& move : moves) {
    if (move.to == nullptr) continue;
    EXPECT(std::count(move.to, move.to + bytes, mark(move.peer, rank)) == std::ptrdiff_t(bytes));
  }
}

void Member::settle() const {
  for (int step = 0; step < 2; ++step) {
    meet();
    prepare_alone(0);
  }
  meet();
}

std::string run_members(std::string_view machine, int size, Ranks kind,
                        const std::function<void(Member&)>& body) {
  const sim::ScopedMachine simulated(machine);
  Table table;
  return run_ranks(size, kind, [&](int rank) {
    Member member(table, rank, size);
    body(member);
  });
}

std::unique_ptr<Backend> prepare_alone(int device) {
  std::unique_ptr<Backend> backend = device::open_backend(
      {.device = device, .world_ranks = {0}, .hosts = {0}, .gather = [](const auto& contribute) {
         return std::vector<std::string>{contribute()};
       }});
  backend->connect({});
  return backend;
}

device::Move send_to(int peer, const std::byte* data, std::size_t bytes) {
  return {.from = data, .bytes = bytes, .peer = peer};
}

device::Move receive_from(int peer, std::byte* data, std::size_t bytes) {
  return {.to = data, .bytes = bytes, .peer = peer};
}

void launch(Backend& backend, const std::vector<device::Move>& moves, cudaStream_t stream) {
  backend.launch(device::Batch{moves, kHang, stream});
}

}  // namespace ringfold::test
