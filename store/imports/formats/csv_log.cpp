#include "store/imports/formats/csv_log.hpp"

#include <algorithm>
#include <memory>
#include <set>

#include "store/base/text.hpp"
#include "store/imports/formats/csv_header.hpp"
#include "store/imports/formats/csv_tokenizer.hpp"
#include "store/imports/rows/row_maker.hpp"
#include "store/imports/source/cell_parsing.hpp"
#include "store/imports/source/lines.hpp"

namespace waypost::store::imports {
namespace {

class CsvLog {
 public:
  CsvLog(Path file, CsvHeader header, TableHints hints)
      : file_(std::move(file)), header_(std::move(header)), hints_(std::move(hints)) {}

  Diagnostics replay(LogSink& sink) {
    at_line(file_, header_.line, [&] { refuse_doubled_names(); });
    if (!hints_.decimal_mark) hints_.decimal_mark = find_decimal_mark();
    return replay_rows(file_, hints_, sink, [&](EntrySink& rows) {
      std::vector<Entry> entries;
      for_each_row([&](std::span<const std::string_view> cells, const TextLine& line) {
        entries.assign(header_.columns.size(), {});
        std::ranges::transform(cells, entries.begin(), [&](auto cell) { return entry_of(cell); });
        rows.add(header_.columns.names(), entries, !line.has_end);
      });
    });
  }

 private:
  void refuse_doubled_names() const {
    std::set<std::string_view> seen;
    for (const std::string& name : header_.columns.names()) {
      if (name.empty() || seen.insert(name).second) continue;
      throw invalid_input("two columns are called ", in_quotes(name), "; rename one");
    }
  }

  /// A cell that is a number only with the other decimal mark is unambiguous, and is read so.
  [[nodiscard]] Entry entry_of(std::string_view cell) const {
    if (is_missing(cell)) return {};
    const char mark = *hints_.decimal_mark;
    const std::optional<double> number = read_number(cell, mark);
    return {cell, number ? number : read_number(cell, mark == '.' ? ',' : '.')};
  }

  /// Calls `use(cells, line)` for each row below the header. Skips empty rows, and the header where
  /// a resumed writer has repeated it.
  template <typename Use>
  void for_each_row(const Use& use) const {
    CsvTokenizer tokenizer(header_.delimiter);
    std::uint64_t first_line = 0;
    for_each_line(file_, [&](const TextLine& line) {
      if (line.number <= header_.line) return;
      if (!tokenizer.is_in_quotes()) first_line = line.number;
      at_line(file_, first_line, [&] {
        if (!tokenizer.feed(line.text)) return;
        const std::vector<std::string_view>& cells = tokenizer.cells();
        if (cells.empty() || std::ranges::equal(cells, header_.columns.names())) return;
        if (cells.size() > header_.columns.size()) {
          throw invalid_input("the row has ", cells.size(), " cells, and the header ",
                              header_.columns.size(),
                              "; name each column, and put quotes around a cell with a '",
                              escape_controls({&header_.delimiter, 1}), "' in it");
        }
        use(cells, line);
      });
    });
    if (!tokenizer.is_in_quotes()) return;
    throw invalid_input(file_, ":", first_line, ": a quote is never closed; close or remove it");
  }

  /// What the file's numbers show about its decimal mark.
  struct Evidence {
    void add(std::string_view cell, std::size_t column, bool is_step, std::uint64_t line) {
      if (cell.find_first_of(".,") == std::string_view::npos) return;
      const bool takes_point = read_number(cell, '.').has_value();
      const bool takes_comma = read_number(cell, ',').has_value();
      needs_point |= takes_point && !takes_comma;
      if (takes_comma && !takes_point) with_decimal_commas.insert(column);
      if (!takes_point || !takes_comma) return;
      if (ambiguous.empty()) ambiguous = concat(line, ": ", in_quotes(cell));
      if (cell.find('.') != std::string_view::npos && !is_step)
        with_ambiguous_points.insert(column);
    }

    bool needs_point = false;
    std::set<std::size_t> with_decimal_commas;
    std::set<std::size_t> with_ambiguous_points;
    /// The line number and text of the first cell that both marks fit, for the error message.
    std::string ambiguous;
  };

  /// Reads the whole file, since `1.234` can be understood only from the numbers around it. Throws
  /// `invalid` if they leave a doubt.
  [[nodiscard]] char find_decimal_mark() const {
    Evidence evidence;
    for_each_row([&](std::span<const std::string_view> cells, const TextLine& line) {
      for (std::size_t column = 0; column < cells.size(); ++column)
        evidence.add(cells[column], column, header_.columns.role(column) == ColumnRole::step,
                     line.number);
    });
    const auto& [needs_point, with_decimal_commas, with_ambiguous_points, ambiguous] = evidence;
    const bool needs_comma = !with_decimal_commas.empty();
    if (needs_point && !needs_comma) return '.';
    // Another column's "64,32" may be a list, and must not make thousands of this one's 3.456.
    if (needs_comma && !needs_point &&
        std::ranges::includes(with_decimal_commas, with_ambiguous_points))
      return ',';
    if (ambiguous.empty() || (header_.delimiter == ',' && !needs_comma)) return '.';
    throw invalid_input(file_, ":", ambiguous,
                        " may have a decimal mark or a thousands separator, and the other numbers "
                        "do not show which; add --decimal point or --decimal comma");
  }

  Path file_;
  CsvHeader header_;
  TableHints hints_;
};

}  // namespace

std::optional<SourceLog> as_table(const Path& file, std::string_view head, const TableHints& hints,
                                  DiscoveredBy discovery) {
  std::optional<CsvHeader> header = find_csv_header(head, hints);
  if (!header) return std::nullopt;
  // Many a dataset has a time, and few have a step.
  const bool is_plainly_a_log = header->is_confirmed && (header->columns.find(ColumnRole::step) ||
                                                         header->columns.find(ColumnRole::epoch));
  if (discovery == DiscoveredBy::by_folder && !is_plainly_a_log) return std::nullopt;
  const auto table = std::make_shared<CsvLog>(file, std::move(*header), hints);
  return SourceLog{file, "CSV", [table](LogSink& sink) { return table->replay(sink); }};
}

}  // namespace waypost::store::imports
