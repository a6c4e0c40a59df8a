#include "ringfold/train/metrics.hpp"

#include <algorithm>
#include <numeric>

#include "errors.hpp"

namespace ringfold::train {
namespace {

using detail::require;

struct Table {
  std::size_t rows;
  std::size_t values;
  std::size_t width;
};

// All ranks judge all tables, so all throw alike.
void validate(const std::vector<Table>& tables) {
  constexpr std::size_t kMostValues = std::size_t{1} << 31;
  const std::size_t width = tables[0].width;
  require(width > 0, "a row of metrics needs a width of 1 or more");
  std::size_t total = 0;
  for (std::size_t rank = 0; rank < tables.size(); ++rank) {
    const Table& table = tables[rank];
    require(table.width == width, "rank {} of the group has rows of {} values, and rank 0 of {}",
            rank, table.width, width);
    require(table.values % width == 0 && table.values / width == table.rows,
            "rank {} of the group has {} values for {} rows of {}", rank, table.values, table.rows,
            width);
    require(table.values <= kMostValues - total, "there are more than 2^31 values to gather");
    total += table.values;
  }
}

}  // namespace

Metrics gather_metrics(Communicator group, std::span<const std::uint64_t> examples,
                       std::span<const double> values, std::size_t width) {
  return detail::allocating([&] {
    const Table own{examples.size(), values.size(), width};
    std::vector<Table> tables(group.size());
    group.all_gather(std::span(&own, 1), tables);
    validate(tables);

    std::vector<std::size_t> counts(tables.size());
    std::ranges::transform(tables, counts.begin(), &Table::rows);
    std::vector<std::uint64_t> all(std::accumulate(counts.begin(), counts.end(), std::size_t{0}));
    group.all_gather_v(examples, all, counts);
    std::ranges::transform(tables, counts.begin(), &Table::values);
    std::vector<double> rows(all.size() * width);
    group.all_gather_v(values, rows, counts);

    std::vector<std::size_t> order(all.size());
    std::iota(order.begin(), order.end(), std::size_t{0});
    std::sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
      return std::pair(all[a], a) < std::pair(all[b], b);
    });
    Metrics metrics;
    for (const std::size_t row : order) {
      if (!metrics.examples.empty() && metrics.examples.back() == all[row]) {
        ++metrics.repeats;
        continue;
      }
      metrics.examples.push_back(all[row]);
      const double* first = &rows[row * width];
      metrics.values.insert(metrics.values.end(), first, first + width);
    }
    return metrics;
  });
}

}  // namespace ringfold::train
