// Draws the plots of the benchmark scripts: draw_charts TITLE X-LABEL. Each line of input is a
// point: the label of a chart, the name of a series, x and y, between tabs. If X-LABEL is "bytes",
// both axes are logarithmic.

#include <iostream>

#include "chart.hpp"

namespace {

// The item whose `key` is `name`, which is added if it is new.
template <typename Item, typename Key>
Item& named(std::vector<Item>& items, const std::string& name, Key key) {
  for (Item& item : items) {
    if (key(item) == name) return item;
  }
  key(items.emplace_back()) = name;
  return items.back();
}

}  // namespace

int main(int argc, char** argv) {
  using namespace ringfold::cli;
  if (argc != 3) return 2;
  const bool of_sizes = std::string_view(argv[2]) == "bytes";
  std::vector<Chart> charts;
  std::string label;
  std::string name;
  Point point;
  while (std::getline(std::cin >> std::ws, label, '\t') && std::getline(std::cin, name, '\t') &&
         std::cin >> point.x >> point.y) {
    Chart& chart = named(
        charts, label, [](Chart & one) -> auto& { return one.y.label; });
    chart.x.label = argv[2];
    chart.x.ticks = of_sizes ? Axis::Ticks::bytes : Axis::Ticks::linear;
    chart.y.ticks = of_sizes ? Axis::Ticks::doubling : Axis::Ticks::linear;
    named(
        chart.series, name, [](Series & one) -> auto& { return one.name; })
        .points.push_back(point);
  }
  std::cout << render_svg(argv[1], charts);
  return std::cin.eof() && !charts.empty() ? 0 : 1;
}
