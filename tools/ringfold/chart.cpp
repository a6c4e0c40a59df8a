#include "chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "parse.hpp"

namespace ringfold::cli {
namespace {

// Pixels. A panel holds one chart's frame, with its labels to the left and below.
constexpr double kPanelWidth = 580;
constexpr double kFrameLeft = 85;
constexpr double kFrameRight = kPanelWidth - 35;
constexpr double kFrameTop = 55;
constexpr double kFrameBottom = 395;
constexpr double kLegendTop = kFrameBottom + 75;
constexpr double kLegendRow = 22;
constexpr double kLetterWidth = 8;

// Okabe and Ito's colours, which stay apart for colour-blind readers.
constexpr std::string_view kColours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                         "#e69f00", "#56b4e9", "#000000"};
// Dashes let one line show through another.
constexpr std::string_view kDashes[] = {"none", "7 3", "2 3"};

bool drawable(const Point& point) {
  return point.x > 0 && point.y > 0 && std::isfinite(point.x) && std::isfinite(point.y);
}

// The least of 1, 2 or 5 times a power of ten that cuts `range` into at most eight parts.
double round_step(double range) {
  const double decade = std::pow(10, std::floor(std::log10(range / 8)));
  for (const double factor : {1, 2, 5}) {
    if (8 * factor * decade >= range) return factor * decade;
  }
  return 10 * decade;
}

// Maps values to pixels along one axis, whose ends are whole powers, or whole steps if it is
// linear.
class Scale {
 public:
  Scale(const Chart& chart, double Point::*coordinate, const Axis& axis, double from, double to)
      : bytes_(axis.ticks == Axis::Ticks::bytes),
        doubles_(bytes_ || axis.ticks == Axis::Ticks::doubling),
        from_(from),
        to_(to) {
    std::vector<double> values;
    for (const Series& series : chart.series) {
      for (const Point& point : series.points) {
        if (drawable(point)) values.push_back(point.*coordinate);
      }
    }
    if (values.empty()) return;
    if (axis.from_zero) values.push_back(0);
    const auto [least, most] = std::minmax_element(values.begin(), values.end());
    if (axis.ticks == Axis::Ticks::linear)
      step_ = round_step(*most > *least ? *most - *least : *most);
    low_ = static_cast<int>(std::floor(position(*least)));
    high_ = static_cast<int>(std::ceil(position(*most)));
    if (low_ == high_) ++high_;
  }

  double pixel(double value) const {
    return from_ + (to_ - from_) * (position(value) - low_) / (high_ - low_);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    const int stride = (high_ - low_ - 1) / (doubles_ ? 6 : 10) + 1;
    for (int exponent = low_; exponent <= high_; exponent += stride) {
      const double value = step_ > 0 ? exponent * step_ : std::pow(doubles_ ? 2 : 10, exponent);
      values.push_back(value);
      if (!doubles_ && step_ == 0 && high_ - low_ <= 3 && exponent < high_) {
        values.insert(values.end(), {2 * value, 5 * value});
      }
    }
    return values;
  }

  std::string label(double value) const {
    return bytes_ ? format_size(value) : fmt::format("{:.7g}", value);
  }

 private:
  double position(double value) const {
    if (step_ > 0) return value / step_;
    return doubles_ ? std::log2(value) : std::log10(value);
  }

  bool bytes_;
  bool doubles_;
  double from_;
  double to_;
  // Of a linear axis; 0 on a logarithmic one.
  double step_ = 0;
  int low_ = 0;
  int high_ = 1;
};

std::string text(double x, double y, std::string_view anchor, std::string_view words,
                 std::string_view attributes = {}) {
  std::string escaped;
  for (const char c : words) escaped += c == '<' ? "&lt;" : c == '&' ? "&amp;" : std::string(1, c);
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}' {}>{}</text>\n", x, y, anchor,
                     attributes, escaped);
}

std::string grid_line(Point from, Point to) {
  return fmt::format("<path d='M{:.1f} {:.1f}L{:.1f} {:.1f}' stroke='#e0e0e0'/>\n", from.x, from.y,
                     to.x, to.y);
}

std::string marked_line(const std::vector<Point>& pixels, std::size_t style) {
  const std::string_view colour = kColours[style % std::size(kColours)];
  std::string path;
  std::string marks;
  for (const auto [x, y] : pixels) {
    path += fmt::format("{:.1f},{:.1f} ", x, y);
    marks += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='2.5' fill='{}'/>\n", x, y, colour);
  }
  return fmt::format(
      "<polyline points='{}' fill='none' stroke='{}' stroke-width='2' stroke-dasharray='{}'/>\n{}",
      path, colour, kDashes[style % std::size(kDashes)], marks);
}

// The position of `name` in `legend`, which gains it if it is new.
std::size_t style_of(const std::string& name, std::vector<std::string>& legend) {
  const auto style = std::find(legend.begin(), legend.end(), name) - legend.begin();
  if (style == std::ssize(legend)) legend.push_back(name);
  return static_cast<std::size_t>(style);
}

std::string panel(const Chart& chart, std::vector<std::string>& legend) {
  const Scale x(chart, &Point::x, chart.x, kFrameLeft, kFrameRight);
  const Scale y(chart, &Point::y, chart.y, kFrameBottom, kFrameTop);
  std::string svg;
  for (const double tick : x.ticks()) {
    svg += grid_line({x.pixel(tick), kFrameTop}, {x.pixel(tick), kFrameBottom});
    svg += text(x.pixel(tick), kFrameBottom + 20, "middle", x.label(tick));
  }
  for (const double tick : y.ticks()) {
    svg += grid_line({kFrameLeft, y.pixel(tick)}, {kFrameRight, y.pixel(tick)});
    svg += text(kFrameLeft - 8, y.pixel(tick) + 4, "end", y.label(tick));
  }
  svg += fmt::format("<path d='M{} {}V{}H{}' fill='none' stroke='#444'/>\n", kFrameLeft, kFrameTop,
                     kFrameBottom, kFrameRight);
  svg += text((kFrameLeft + kFrameRight) / 2, kFrameBottom + 44, "middle", chart.x.label);
  svg +=
      text(-(kFrameTop + kFrameBottom) / 2, 20, "middle", chart.y.label, "transform='rotate(-90)'");
  for (const Series& series : chart.series) {
    std::vector<Point> pixels;
    for (const Point& point : series.points) {
      if (drawable(point)) pixels.push_back({x.pixel(point.x), y.pixel(point.y)});
    }
    svg += marked_line(pixels, style_of(series.name, legend));
  }
  return svg;
}

}  // namespace

std::string render_svg(std::string_view title, std::span<const Chart> charts) {
  std::vector<std::string> legend;
  std::string body;
  double width = 0;
  for (const Chart& chart : charts) {
    body += fmt::format("<g transform='translate({})'>\n{}</g>\n", width, panel(chart, legend));
    width += kPanelWidth;
  }
  body += text(width / 2, 30, "middle", title, "font-size='17' font-weight='bold'");

  Point at{kFrameLeft, kLegendTop};
  for (std::size_t style = 0; style < legend.size(); ++style) {
    const double entry_width = 60 + kLetterWidth * static_cast<double>(legend[style].size());
    if (at.x + entry_width > width) at = {kFrameLeft, at.y + kLegendRow};
    body += marked_line({at, {at.x + 28, at.y}}, style);
    body += text(at.x + 36, at.y + 4, "start", legend[style]);
    at.x += entry_width;
  }
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='13'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n{2}</svg>\n",
      width, at.y + kLegendRow, body);
}

}  // namespace ringfold::cli
