#include "transports/cuda_ipc/ring.hpp"

#include <algorithm>
#include <numeric>

#include "device/mailbox.hpp"

namespace ringfold::detail::device {
namespace {

using Cost = std::uint64_t;

constexpr int kBitsOfGrade = 9;
static_assert(kMaxRanks < 1 << kBitsOfGrade && (kWorstGrade + 1) * kBitsOfGrade < 64);

// More than it takes to try every order of 8 ranks.
constexpr long kLinksToTry = 500'000;

// Branch and bound over the orders of one host's ranks, best links first.
class Search {
 public:
  // The order is `closed` if its last rank sends to its first, rather than to another host.
  Search(const std::vector<int>& ranks, std::span<const Grade> grades, std::size_t stride,
         bool closed)
      : size_(ranks.size()), closed_(closed), costs_(size_), nearest_(size_), taken_(size_) {
    Grade lowest = kWorstGrade;
    for (const int from : ranks) {
      for (const int to : ranks) {
        if (from != to) lowest = std::min(lowest, grades[from * stride + to]);
      }
    }
    best_.resize(size_);
    std::iota(best_.begin(), best_.end(), 0);
    for (std::size_t from = 0; from < size_; ++from) {
      for (const int to : ranks) {
        const Grade grade = to == ranks[from] ? lowest : grades[ranks[from] * stride + to];
        costs_[from].push_back(weight(grade) - weight(lowest));
      }
      nearest_[from] = best_;
      std::ranges::stable_sort(nearest_[from], {},
                               [&](std::size_t to) { return costs_[from][to]; });
    }
    for (std::size_t i = 1; i < size_; ++i) best_cost_ += costs_[i - 1][i];
    if (closed_) best_cost_ += costs_.back().front();
  }

  // Indices into the ranks.
  const std::vector<std::size_t>& run() {
    for (std::size_t first = 0; first < (closed_ ? 1 : size_); ++first) visit(first, 0);
    return best_;
  }

 private:
  static Cost weight(Grade grade) { return Cost{1} << (kBitsOfGrade * grade); }

  void visit(std::size_t next, Cost cost) {
    order_.push_back(next);
    taken_[next] = true;
    if (order_.size() < size_) {
      for (const std::size_t to : nearest_[next]) {
        if (cost + costs_[next][to] >= best_cost_ || --links_left_ < 0) break;
        if (!taken_[to]) visit(to, cost + costs_[next][to]);
      }
    } else if (const Cost total = cost + (closed_ ? costs_[next][order_.front()] : 0);
               total < best_cost_) {
      best_cost_ = total;
      best_ = order_;
    }
    taken_[next] = false;
    order_.pop_back();
  }

  std::size_t size_;
  bool closed_;
  // Above that of the host's best link, so that a ring of such links ends the search.
  std::vector<std::vector<Cost>> costs_;
  std::vector<std::vector<std::size_t>> nearest_;
  std::vector<bool> taken_;
  std::vector<std::size_t> order_;
  std::vector<std::size_t> best_;
  Cost best_cost_ = 0;
  long links_left_ = kLinksToTry;
};

}  // namespace

std::vector<int> order_ring(std::span<const int> hosts, std::span<const Grade> grades) {
  std::vector<int> ring;
  for (auto host = hosts.begin(); host != hosts.end(); ++host) {
    if (std::find(hosts.begin(), host, *host) != host) continue;
    std::vector<int> ranks;
    for (std::size_t rank = 0; rank < hosts.size(); ++rank) {
      if (hosts[rank] == *host) ranks.push_back(static_cast<int>(rank));
    }
    Search search(ranks, grades, hosts.size(), ranks.size() == hosts.size());
    for (const std::size_t index : search.run()) ring.push_back(ranks[index]);
  }
  return ring;
}

}  // namespace ringfold::detail::device
