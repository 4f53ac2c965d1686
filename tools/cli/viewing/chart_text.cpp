#include "tools/cli/viewing/chart_text.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <fmt/format.h>

#include "store/base/text.hpp"
#include "tools/cli/terminal/table.hpp"
#include "tools/cli/viewing/canvas.hpp"

namespace waypost::cli {
namespace {

constexpr std::size_t value_label_columns = 10;

/// The range of an axis that is shown.
class Span {
 public:
  void include(double place) {
    low_ = std::min(low_, place);
    high_ = std::max(high_, place);
  }
  /// Sets the ends that are given. An end that is not given moves only as far as it must.
  void limit(std::optional<double> low, std::optional<double> high) {
    low_ = low.value_or(std::min(low_, high.value_or(low_)));
    high_ = high.value_or(std::max(high_, low_));
  }
  [[nodiscard]] bool is_empty() const { return low_ > high_; }
  [[nodiscard]] double at(double share) const { return std::lerp(low_, high_, share); }
  /// Returns where a position lies, from 0 to 1. Values are halved so that no difference overflows.
  [[nodiscard]] double share_of(double place) const {
    const double length = (high_ / 2) - (low_ / 2);
    return length == 0 ? 0.5 : ((place / 2) - (low_ / 2)) / length;
  }

 private:
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
};

class ChartDrawing {
 public:
  ChartDrawing(const std::vector<ChartLine>& lines, const ChartShape& shape)
      : lines_(&lines), shape_(shape), columns_(shape.columns - value_label_columns - 2) {
    for (const ChartLine& line : lines) {
      for (const query::Sample& sample : line.downsampled.line.samples) {
        across_.include(place_of(line, sample));
        if (!line.shown) up_.include(height_of(sample.value));
      }
      if (line.shown) {
        up_.include(height_of(line.shown->first));
        up_.include(height_of(line.shown->second));
      }
      for (const query::Sample& sample : line.downsampled.non_finite.samples)
        across_.include(place_of(line, sample));
    }
    const auto limit_of = [&](std::optional<double> value) {
      return value ? std::optional(height_of(*value)) : std::nullopt;
    };
    if (!up_.is_empty()) up_.limit(limit_of(shape.y_min), limit_of(shape.y_max));
  }

  [[nodiscard]] std::string text() const {
    return (across_.is_empty() ? "" : curves() + axis()) + legend();
  }

 private:
  [[nodiscard]] double place_of(const ChartLine& line, const query::Sample& sample) const {
    if (shape_.axis == query::Axis::step && line.downsampled.ordering == store::Ordering::epoch)
      return sample.epoch;
    return static_cast<double>(shape_.axis == query::Axis::step ? sample.step
                                                                : sample.time_ms - line.start_ms);
  }
  [[nodiscard]] double height_of(double value) const {
    return shape_.is_logarithmic ? std::log10(value) : value;
  }

  /// Draws the part of the line between two samples that lies within the range of the values.
  void draw_segment(Canvas& canvas, std::size_t index, const query::Sample& from,
                    const query::Sample& to) const {
    const auto across = [&](const query::Sample& one) {
      return across_.share_of(place_of((*lines_)[index], one));
    };
    const auto up = [&](const query::Sample& one) {
      return std::clamp(up_.share_of(height_of(one.value)), -1e9, 1e9);
    };
    const double first = std::clamp(up(from), 0.0, 1.0);
    const double last = std::clamp(up(to), 0.0, 1.0);
    if (first == last && first != up(from) && last != up(to)) return;
    const auto across_at = [&](double height, const query::Sample& end) {
      if (height == up(end)) return across(end);
      return std::lerp(across(from), across(to), (height - up(from)) / (up(to) - up(from)));
    };
    canvas.draw_line(across_at(first, from), first, across_at(last, to), last, pen_for(index));
  }

  [[nodiscard]] Pen pen_for(std::size_t index) const {
    constexpr std::array colours{Style::cyan,  Style::yellow, Style::magenta,
                                 Style::green, Style::blue,   Style::red};
    const bool needs_letters = lines_->size() > (has_colour() ? colours.size() : 1);
    return {colours[index % colours.size()],
            needs_letters ? static_cast<char>('a' + (index % 26)) : '\0'};
  }

  [[nodiscard]] std::string value_label(double share) const {
    const double value = shape_.is_logarithmic ? std::pow(10, up_.at(share)) : up_.at(share);
    const std::string label = fmt::format("{:.5g}", value);
    return label.size() <= value_label_columns ? label : fmt::format("{:.2e}", value);
  }

  [[nodiscard]] std::string curves() const {
    Canvas canvas(columns_, shape_.rows);
    for (std::size_t index = 0; index < lines_->size(); ++index) {
      const ChartLine& line = (*lines_)[index];
      const query::Sample* before = line.downsampled.line.samples.data();
      for (const query::Sample& sample : line.downsampled.line.samples) {
        draw_segment(canvas, index, *before, sample);
        before = &sample;
      }
    }
    std::string text;
    for (std::size_t row = 0; row < shape_.rows; ++row) {
      const std::size_t last = shape_.rows - 1;
      const bool has_label = !up_.is_empty() && (row == last || (row % 4 == 0 && row + 1 < last));
      const double share = 1 - (static_cast<double>(row) / static_cast<double>(last));
      text += fmt::format("{:>{}} {}{}\n", has_label ? value_label(share) : "", value_label_columns,
                          styled(has_label ? "┤" : "│", Style::faint), canvas.row(row));
    }
    return text;
  }

  [[nodiscard]] std::string axis() const {
    std::vector<bool> has_nan(columns_);
    for (const ChartLine& line : *lines_) {
      for (const query::Sample& sample : line.downsampled.non_finite.samples)
        has_nan[static_cast<std::size_t>(across_.share_of(place_of(line, sample)) *
                                         static_cast<double>(columns_ - 1))] = true;
    }
    std::string rule;
    for (const bool is_marked : has_nan) rule += is_marked ? styled("!", Style::red) : "─";
    std::string labels;
    const std::size_t gaps = std::clamp<std::size_t>(columns_ / 24, 1, 4);
    std::string previous;
    for (std::size_t tick = 0; tick <= gaps; ++tick) {
      double place = across_.at(static_cast<double>(tick) / static_cast<double>(gaps));
      if (axis_name() != "epoch" && (shape_.x_name.empty() || shape_.x_name == "step"))
        place = std::round(place);
      const std::string label = shape_.axis == query::Axis::step
                                    ? rounded(place)
                                    : format_duration(std::llround(place / 1000));
      const double spare_columns =
          static_cast<double>(columns_) - static_cast<double>(label.size());
      const auto start =
          static_cast<std::size_t>(std::max(0.0, across_.share_of(place) * spare_columns));
      if (std::exchange(previous, label) == label || (!labels.empty() && start <= labels.size()))
        continue;
      labels.resize(start, ' ');
      labels += label;
    }
    return fmt::format("{:{}} └{}\n{:>{}}  {}\n", "", value_label_columns, rule,
                       shortened(store::escape_controls(axis_name()), value_label_columns),
                       value_label_columns, labels);
  }

  /// Returns the axis' label. If the lines are ordered in different ways, the legend names the
  /// others.
  [[nodiscard]] std::string_view axis_name() const {
    if (!shape_.x_name.empty()) return shape_.x_name;
    store::Ordering first = store::Ordering::point;
    for (const ChartLine& line : *lines_) first = std::min(first, line.downsampled.ordering);
    return shape_.axis == query::Axis::time ? "time" : name_of(first);
  }

  [[nodiscard]] std::string remarks_on(const ChartLine& line) const {
    const query::DownsampledSeries& downsampled = line.downsampled;
    const store::SeriesStatistics& statistics = downsampled.statistics;
    if (!line.remarks.empty()) return line.remarks;
    if (!statistics.last) return "no point to draw";
    std::string text = "last " + store::escape_controls(line.last);
    if (statistics.minimum)
      text +=
          concat("  min ", rounded(*statistics.minimum), "  max ", rounded(*statistics.maximum));
    if (shape_.axis == query::Axis::step && name_of(downsampled.ordering) != axis_name())
      text += concat("  by ", name_of(downsampled.ordering));
    if (downsampled.non_finite.count > 0)
      text += concat("  ! ", downsampled.non_finite.count, " not finite, from ",
                     downsampled.ordering == store::Ordering::epoch
                         ? rounded(downsampled.non_finite.samples.front().epoch)
                         : std::to_string(downsampled.non_finite.samples.front().step));
    if (downsampled.not_positive_count > 0)
      text += concat("  ", downsampled.not_positive_count, " not above 0");
    return text;
  }

  [[nodiscard]] std::string legend() const {
    std::size_t label_columns = 0;
    for (const ChartLine& line : *lines_)
      label_columns = std::max(label_columns, width_of(store::escape_controls(line.label)));
    label_columns = std::min(label_columns, shape_.columns / 3);
    std::string text;
    for (std::size_t index = 0; index < lines_->size(); ++index) {
      const ChartLine& line = (*lines_)[index];
      const Pen pen = pen_for(index);
      const std::string entry =
          fmt::format("{:{}}  {}", shortened(store::escape_controls(line.label), label_columns),
                      label_columns, remarks_on(line) + (line.shown ? "  off the scale" : ""));
      text += concat("  ", styled(pen.letter == '\0' ? "⣿" : std::string(1, pen.letter), pen.style),
                     " ", shortened(entry, shape_.columns - 4), "\n");
    }
    return text;
  }

  const std::vector<ChartLine>* lines_;
  ChartShape shape_;
  std::size_t columns_;
  Span across_;
  Span up_;
};

}  // namespace

std::string draw_chart(const std::string& title, const std::vector<ChartLine>& lines,
                       const ChartShape& shape) {
  const std::string heading =
      store::escape_controls(title) + (shape.is_logarithmic ? " (log scale)" : "");
  return concat(styled(shortened(heading, shape.columns), Style::bold), "\n",
                ChartDrawing(lines, shape).text());
}

}  // namespace waypost::cli
