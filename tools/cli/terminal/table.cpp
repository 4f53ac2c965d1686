#include "tools/cli/terminal/table.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include <fmt/format.h>

#include "store/base/text.hpp"
#include "store/base/utf8.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/terminal.hpp"

namespace waypost::cli {
namespace {

constexpr std::size_t column_gap = 2;
/// In a pipe, a longer cell is printed whole, and pushes aside only the rest of its own row.
constexpr std::size_t padding_max = 60;
/// No column is cut narrower than this while another can be dropped. Any rounded number fits.
constexpr std::size_t cut_width_min = 13;

Style style_of_state(std::string_view state) {
  if (state == "running") return Style::cyan;
  if (state == "finished") return Style::green;
  return state == "preempted" || state == "unknown" ? Style::yellow : Style::red;
}

std::size_t column_headed(const Row& headings, std::string_view heading) {
  const auto found = std::ranges::find(headings, heading);
  return found == headings.end() ? std::string::npos
                                 : static_cast<std::size_t>(found - headings.begin());
}

/// Keeps the part in which `cell` differs from the most similar of `others`, and as much around
/// that as fits.
std::string shortened_to_difference(const std::string& cell, std::span<const std::string> others,
                                    std::size_t width) {
  std::string closest;
  std::size_t first = 0;
  for (const std::string& other : others) {
    const auto shared =
        static_cast<std::size_t>(std::ranges::mismatch(cell, other).in1 - cell.begin());
    if (other == cell || (shared <= first && !closest.empty())) continue;
    closest = other;
    first = shared;
  }
  std::size_t end = cell.size();
  for (; end > first && closest.size() > first && cell[end - 1] == closest.back(); --end)
    closest.pop_back();
  const auto is_inside_character = [&](std::size_t at) {
    return store::is_continuation_byte(cell[at]);
  };
  while (is_inside_character(first)) --first;
  while (is_inside_character(end)) ++end;
  const auto part = [&](std::size_t from, std::size_t to) {
    return concat(from > 0 ? "…" : "", cell.substr(from, to - from), to < cell.size() ? "…" : "");
  };
  // Widen the part by a character on each side, until neither side can grow.
  for (std::size_t length = std::string::npos; std::exchange(length, end - first) != end - first;) {
    std::size_t wider = first - std::min<std::size_t>(first, 1);
    while (is_inside_character(wider)) --wider;
    if (width_of(part(wider, end)) <= width) first = wider;
    wider = std::min(end + 1, cell.size());
    while (is_inside_character(wider)) ++wider;
    if (width_of(part(first, wider)) <= width) end = wider;
  }
  return shortened(part(first, end), width);
}

}  // namespace

TableLayout::TableLayout(const std::vector<Row>& rows, Heading heading, const Row& expendable)
    : is_at_heading_(heading == Heading::first_row && !rows.empty()),
      state_column_(is_at_heading_ ? column_headed(rows.front(), "STATE") : std::string::npos),
      ends_with_path_(is_at_heading_ && !rows.front().empty() && rows.front().back() == "FOLDER") {
  for (const Row& row : rows) {
    widths_.resize(std::max(widths_.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column)
      widths_[column] = std::max(widths_[column], width_of(store::escape_controls(row[column])));
  }
  is_dropped_.resize(widths_.size());
  if (ends_with_path_) widths_.back() = 0;
  if (const std::optional<std::size_t> columns = screen_columns()) {
    fit(*columns, is_at_heading_ ? rows.front() : Row(), expendable);
  } else {
    for (std::size_t& width : widths_) width = std::min(width, padding_max);
  }
}

void TableLayout::fit(std::size_t columns, const Row& headings, const Row& expendable) {
  cuts_ = true;
  const auto fits_with = [&](std::size_t width_max) {
    std::size_t total = 0;
    for (std::size_t column = 0; column < widths_.size(); ++column)
      total += is_dropped_[column] || widths_[column] == 0
                   ? 0
                   : std::min(widths_[column], width_max) + column_gap;
    return total <= columns + column_gap;
  };
  std::string dropped;
  const auto drop_unless_it_fits = [&](std::size_t column, std::size_t width_max) {
    if (column >= widths_.size() || widths_[column] == 0 || is_dropped_[column] ||
        fits_with(width_max))
      return;
    is_dropped_[column] = true;
    if (column < headings.size() && std::ranges::count(expendable, headings[column]) == 0)
      dropped += (dropped.empty() ? "" : ", ") + headings[column];
  };
  for (const std::string& heading : expendable)
    drop_unless_it_fits(column_headed(headings, heading), 20);
  for (std::size_t column = widths_.size(); column > 1; --column)
    drop_unless_it_fits(column - 1, cut_width_min);
  std::size_t width_max = columns;
  while (width_max > 1 && !fits_with(width_max)) --width_max;
  for (std::size_t& width : widths_) width = std::min(width, width_max);
  if (dropped.empty()) return;
  flush_output();
  print_error("the terminal has no room for " + dropped +
              "; use a pipe or --json to see all columns");
}

void TableLayout::print_row(const Row& row, std::size_t first_compared) {
  Row compared;
  for (std::size_t column = first_compared; column < row.size(); ++column)
    compared.push_back(store::escape_controls(row[column]));
  const bool is_heading = std::exchange(is_at_heading_, false);
  std::string line;
  std::size_t padding = 0;
  for (std::size_t column = 0; column < row.size(); ++column) {
    if (is_dropped_[column]) continue;
    std::string cell = store::escape_controls(row[column]);
    if (const std::size_t width = std::max<std::size_t>(widths_[column], 1);
        cuts_ && width_of(cell) > width && (!ends_with_path_ || column + 1 < row.size()))
      cell = column < first_compared ? shortened(cell, width)
                                     : shortened_to_difference(cell, compared, width);
    if (!cell.empty()) line.append(std::exchange(padding, 0), ' ');
    const Style style = column == state_column_ ? style_of_state(cell) : Style::plain;
    line += styled(cell, is_heading ? Style::bold : style);
    padding += widths_[column] - std::min(widths_[column], width_of(cell)) +
               (widths_[column] == 0 && cell.empty() ? 0 : column_gap);
  }
  print(line + "\n");
}

void print_table(const std::vector<Row>& rows, Heading heading, const Row& expendable) {
  TableLayout layout(rows, heading, expendable);
  for (const Row& row : rows) layout.print_row(row);
}

std::string rounded(double number) {
  if (!std::isfinite(number)) return store::format_double(number);
  const bool is_whole = number == std::floor(number) && std::abs(number) < 1e16;
  return is_whole ? fmt::format("{:.0f}", number) : fmt::format("{:.6g}", number);
}

std::string format_duration(std::int64_t seconds) {
  const std::int64_t minutes = seconds / 60;
  const std::int64_t hours = minutes / 60;
  if (minutes == 0) return fmt::format("{}s", seconds);
  if (hours == 0) return fmt::format("{}m {:02}s", minutes, seconds % 60);
  return hours < 48 ? fmt::format("{}h {:02}m", hours, minutes % 60)
                    : fmt::format("{}d {:02}h", hours / 24, hours % 24);
}

}  // namespace waypost::cli
