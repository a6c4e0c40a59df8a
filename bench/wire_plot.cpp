// Draws the plot of bench/on-the-wire. The argument is its title, and each line of input is a
// point: the label of a chart, the name of a series, the number of hosts and a value, between tabs.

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
  std::vector<Chart> charts;
  std::string label;
  std::string name;
  Point point;
  while (std::getline(std::cin >> std::ws, label, '\t') && std::getline(std::cin, name, '\t') &&
         std::cin >> point.x >> point.y) {
    Chart& chart = named(
        charts, label, [](Chart & one) -> auto& { return one.y.label; });
    chart.x.label = "hosts";
    chart.x.ticks = chart.y.ticks = Axis::Ticks::linear;
    named(
        chart.series, name, [](Series & one) -> auto& { return one.name; })
        .points.push_back(point);
  }
  std::cout << render_svg(argc > 1 ? argv[1] : "", charts);
  return std::cin.eof() && !charts.empty() ? 0 : 1;
}
