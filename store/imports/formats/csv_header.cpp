#include "store/imports/formats/csv_header.hpp"

#include <algorithm>
#include <tuple>

#include "store/base/text.hpp"
#include "store/imports/formats/csv_tokenizer.hpp"
#include "store/imports/source/cell_parsing.hpp"
#include "store/imports/source/lines.hpp"
#include "store/imports/source/times.hpp"

namespace waypost::store::imports {
namespace {

constexpr std::uint64_t title_lines_max = 100;

struct HeadRow {
  std::vector<std::string> cells;
  std::uint64_t line = 0;
};

bool is_numeric_cell(std::string_view cell) {
  return read_number(cell, '.') || read_number(cell, ',');
}

bool fits_axis(std::string_view cell, const TableHints& hints) {
  if (hints.is_version_1) return is_numeric_cell(cell) || read_iso_time(cell);
  return is_numeric_cell(without_total(cell)) || read_time(cell, DateOrder::day_first) ||
         read_time(cell, DateOrder::month_first);
}

std::vector<HeadRow> rows_of_head(std::string_view head, char delimiter) {
  std::vector<HeadRow> rows;
  CsvTokenizer tokenizer(delimiter);
  for_each_line_in(head, [&](const TextLine& line) {
    if (line.number > title_lines_max || !tokenizer.feed(line.text)) return;
    const std::vector<std::string_view>& cells = tokenizer.cells();
    if (!cells.empty()) rows.push_back({{cells.begin(), cells.end()}, line.number});
  });
  return rows;
}

/// Tries the first of `rows` as the header, and checks it against those that follow.
std::optional<CsvHeader> header_at(std::span<const HeadRow> rows, char delimiter,
                                   const TableHints& hints) {
  const std::vector<std::string>& names = rows[0].cells;
  const bool has_no_step = hints.step_column == "none";
  CsvHeader header{Columns(names, hints), delimiter, rows[0].line};
  const std::optional<std::size_t> axis =
      hints.step_column.empty() ? header.columns.axis() : header.columns.find(ColumnRole::step);
  if (!has_no_step && (!axis || names.size() < 2)) return std::nullopt;
  // A sparse table's first rows may have no step.
  for (const HeadRow& row :
       rows.subspan(1, std::min<std::size_t>(rows.size() - 1, has_no_step ? 1 : 20))) {
    if (!has_no_step &&
        (*axis >= row.cells.size() || row.cells[*axis].empty() || row.cells == names))
      continue;
    header.is_confirmed = has_no_step ? std::ranges::any_of(row.cells, is_numeric_cell)
                                      : fits_axis(row.cells[*axis], hints);
    break;
  }
  return header;
}

/// Ranks the possible headers, the highest best. Settings above the table, such as `steps,1000`,
/// name a step too, so the first match is not enough.
auto score_of(const CsvHeader& header) {
  const Columns& columns = header.columns;
  return std::tuple(header.is_confirmed, std::ranges::none_of(columns.names(), is_numeric_cell),
                    columns.find(ColumnRole::step).has_value(),
                    -static_cast<std::int64_t>(header.line), columns.size());
}

}  // namespace

std::optional<CsvHeader> find_csv_header(std::string_view head, const TableHints& hints) {
  std::optional<CsvHeader> best;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    const std::vector<HeadRow> rows = rows_of_head(head, delimiter);
    for (std::size_t index = 0; index < rows.size(); ++index) {
      std::optional<CsvHeader> header = header_at(std::span(rows).subspan(index), delimiter, hints);
      const bool is_repeat = header && best && header->columns.names() == best->columns.names();
      if (header && !is_repeat && (!best || score_of(*header) > score_of(*best)))
        best = std::move(header);
    }
  }
  return best;
}

}  // namespace waypost::store::imports
