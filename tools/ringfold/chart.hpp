// Line charts, as SVG.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ringfold::cli {

struct Point {
  double x = 0;
  double y = 0;
};

struct Series {
  std::string name;
  // Points that are not positive and finite are left out.
  std::vector<Point> points;
};

struct Axis {
  // Logarithmic, with ticks at powers of ten, of two, or of two written as sizes; or linear.
  enum class Ticks { decimal, doubling, bytes, linear };

  std::string label;
  Ticks ticks = Ticks::decimal;
  // For a linear axis whose ratios matter.
  bool from_zero = false;
};

struct Chart {
  Axis x;
  Axis y;
  std::vector<Series> series;
};

// The charts side by side above one legend. Series of the same name look the same in all.
std::string render_svg(std::string_view title, std::span<const Chart> charts);

}  // namespace ringfold::cli
