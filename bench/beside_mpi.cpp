// Times ringfold's all-reduce and MPI_Allreduce in one MPI job, interleaved, on the same buffer.
// Run it through bench/beside-mpi. docs/performance.md describes the method.

#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "ringfold/ringfold.hpp"

namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = kKiB * kKiB;
constexpr int kRounds = 15;

class Contest {
 public:
  Contest(ringfold::Communicator world, std::size_t bytes)
      : world_(std::move(world)),
        rank_(world_.rank()),
        data_(bytes / sizeof(float)),
        // Reading the clock costs as much as a tiny call, so those are timed in batches.
        batch_(static_cast<int>(std::clamp<std::size_t>(32 * kKiB / bytes, 1, 200))),
        batches_(static_cast<int>(std::clamp<std::size_t>(32 * kMiB / bytes, 1, 32))) {}

  // The mean time of a call on the slowest rank, in microseconds.
  double round(bool by_ringfold) {
    std::vector<double> times(batches_);
    for (double& time : times) {
      rewrite();
      MPI_Barrier(MPI_COMM_WORLD);
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < batch_; ++call) {
        if (call > 0) rewrite();
        all_reduce(by_ringfold);
      }
      time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
                 .count();
    }
    check();
    MPI_Allreduce(MPI_IN_PLACE, times.data(), batches_, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    double total = 0;
    for (const double time : times) total += time;
    return total / batches_ / batch_;
  }

  std::size_t wrong() const { return wrong_; }
  std::string_view algorithm() const { return algorithm_; }

 private:
  // As a backward pass does. On an untouched buffer, lines that the peer read last time would still
  // be in its cache.
  void rewrite() {
    salt_ = (salt_ + 1) % 251;
    const int first = salt_ + rank_;
    float* data = data_.data();
    const int count = static_cast<int>(data_.size());
    for (int i = 0; i < count; ++i) data[i] = static_cast<float>((i & 4095) + first);
  }

  void all_reduce(bool by_ringfold) {
    if (by_ringfold) {
      algorithm_ = world_.all_reduce(data_).algorithm;
    } else {
      MPI_Allreduce(MPI_IN_PLACE, data_.data(), static_cast<int>(data_.size()), MPI_FLOAT, MPI_SUM,
                    MPI_COMM_WORLD);
    }
  }

  void check() {
    const int ranks = world_.size();
    const int sum_of_ranks = ranks * (ranks - 1) / 2;
    for (int i = 0; i < static_cast<int>(data_.size()); ++i) {
      wrong_ += data_[i] != static_cast<float>(ranks * ((i & 4095) + salt_) + sum_of_ranks) ? 1 : 0;
    }
  }

  ringfold::Communicator world_;
  int rank_;
  std::vector<float> data_;
  int batch_;
  int batches_;
  int salt_ = 0;
  std::size_t wrong_ = 0;
  std::string_view algorithm_;
};

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

ringfold::Communicator join() {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  ringfold::UniqueId id = rank == 0 ? ringfold::UniqueId::create() : ringfold::UniqueId();
  MPI_Bcast(id.bytes.data(), sizeof id.bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
  return ringfold::Context::from_unique_id(id, rank, size).world();
}

// Returns whether every result was right.
bool compare(const std::vector<std::size_t>& sizes) {
  const ringfold::Communicator world = join();
  const bool prints = world.rank() == 0;
  if (prints) {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> peer{};
    int length = 0;
    MPI_Get_library_version(peer.data(), &length);
    const std::string_view name = peer.data();
    fmt::print("# In-place float32 sum on {} ranks: ringfold {} beside {}\n", world.size(),
               ringfold::version(), name.substr(0, name.find_first_of(",\n")));
    fmt::print(
        "# Medians of {} interleaved rounds. A ratio above 1 means that ringfold is faster.\n",
        kRounds);
    fmt::print("{:>10} {:>12} {:>12} {:>6} {:>13} {:>6}  {}\n", "bytes", "ringfold us", "MPI us",
               "ratio", "by round", "wrong", "algorithm");
  }
  double log_ratios = 0;
  bool all_right = true;
  for (const std::size_t bytes : sizes) {
    Contest contest(world, bytes);
    std::vector<double> ours;
    std::vector<double> theirs;
    std::vector<double> ratios;
    // Round -1 warms both up, and they take turns at going first.
    for (int round = -1; round < kRounds; ++round) {
      std::array<double, 2> times{};
      for (const int turn : {round & 1, ~round & 1}) times[turn] = contest.round(turn == 0);
      if (round < 0) continue;
      ours.push_back(times[0]);
      theirs.push_back(times[1]);
      ratios.push_back(times[1] / times[0]);
    }
    unsigned long wrong = contest.wrong();
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_UNSIGNED_LONG, MPI_SUM, MPI_COMM_WORLD);
    all_right &= wrong == 0;
    log_ratios += std::log(median(ratios));
    if (!prints) continue;
    const auto [least, most] = std::minmax_element(ratios.begin(), ratios.end());
    fmt::print("{:>10} {:>12.3f} {:>12.3f} {:>6.2f} {:>13} {:>6}  {}\n", bytes, median(ours),
               median(theirs), median(ratios), fmt::format("{:.2f} to {:.2f}", *least, *most),
               wrong, contest.algorithm());
    std::fflush(stdout);
  }
  if (prints) {
    fmt::print("# Geometric mean of the ratios: {:.2f}\n",
               std::exp(log_ratios / static_cast<double>(sizes.size())));
  }
  return all_right;
}

std::vector<std::size_t> sizes_from(std::span<char*> arguments) {
  if (arguments.empty()) {
    return {8, kKiB, 16 * kKiB, 256 * kKiB, kMiB, 4 * kMiB, 25 * kMiB, 256 * kMiB};
  }
  std::vector<std::size_t> sizes;
  for (const char* argument : arguments) {
    char* end = nullptr;
    const std::size_t bytes = std::strtoull(argument, &end, 10);
    if (*end != 0 || bytes == 0 || bytes % sizeof(float) != 0 || bytes > 4096 * kMiB) {
      throw std::invalid_argument(
          fmt::format("\"{}\" is not a number of bytes: use a multiple of 4 up to 2^32", argument));
    }
    sizes.push_back(bytes);
  }
  return sizes;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    const bool all_right = compare(sizes_from({argv + 1, argv + argc}));
    MPI_Finalize();
    return all_right ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "beside_mpi: {}\n", error.what());
    return MPI_Abort(MPI_COMM_WORLD, 1);
  }
}
