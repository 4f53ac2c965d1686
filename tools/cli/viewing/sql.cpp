// `waypost sql`: prints the rows of tools/query/sql/sql.hpp as a table, CSV or JSON, as they come.
#include "tools/query/sql/sql.hpp"

#include <algorithm>

#include "store/base/csv_text.hpp"
#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/table.hpp"
#include "tools/cli/terminal/terminal.hpp"
#include "tools/cli/viewing/commands.hpp"

namespace waypost::cli {
namespace {

using store::sqlite::Cell;

/// Only this many rows set a table's widths, so that a result of any length streams.
constexpr std::size_t rows_measured = 1000;

/// How one output format writes NULL, real numbers and text.
struct CellFormat {
  std::string_view null;
  std::string (*real)(double);
  std::string (*text)(std::string_view);

  [[nodiscard]] std::string of(const Cell& cell) const {
    if (const auto* whole = std::get_if<std::int64_t>(&cell)) return std::to_string(*whole);
    if (const auto* number = std::get_if<double>(&cell)) return real(*number);
    if (const auto* words = std::get_if<std::string_view>(&cell)) return text(*words);
    if (const auto* blob = std::get_if<store::sqlite::Blob>(&cell))
      return text(store::to_hex(blob->bytes));
    return std::string(null);
  }
};

class ResultPrinter {
 public:
  explicit ResultPrinter(const SqlArguments& arguments) : arguments_(&arguments) {
    if (arguments.as_json) {
      format_ = {"null", store::json_number,
                 [](std::string_view text) { return store::dump(text); }};
    } else if (arguments.as_csv) {
      format_ = {
          "", store::format_double, [](std::string_view text) {
            return store::csv_text(is_screen() ? store::escape_controls(text) : std::string(text));
          }};
    } else if (screen_columns()) {
      format_.real = rounded;
    }
  }

  void begin(const Row& names) {
    for (const std::string& name : names) {
      // An object cannot have two fields of one name, as after a join.
      std::string unique = format_.text(name);
      for (int repeat = 2; arguments_->as_json && std::ranges::count(names_, unique) > 0; ++repeat)
        unique = format_.text(concat(name, ":", repeat));
      names_.push_back(std::move(unique));
    }
    if (arguments_->as_json) {
      print("[");
    } else {
      add_row(names_);
    }
  }

  void add(std::span<const Cell> cells) {
    Row row;
    row.reserve(cells.size());
    for (const Cell& cell : cells) row.push_back(format_.of(cell));
    add_row(std::move(row));
  }

  void finish() {
    if (arguments_->as_json) print("]\n");
    print_buffered_rows();
    flush_output();
  }

 private:
  void add_row(Row row) {
    if (!arguments_->as_json && !arguments_->as_csv) {
      buffered_.push_back(std::move(row));
      if (layout_ || buffered_.size() > rows_measured) print_buffered_rows();
      return;
    }
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column)
      line += concat(column == 0 ? "" : ",", arguments_->as_json ? names_[column] + ":" : "",
                     row[column]);
    print(arguments_->as_json ? concat(std::exchange(separator_, ",\n"), "{", line, "}")
                              : line + "\n");
  }

  void print_buffered_rows() {
    if (!layout_ && !buffered_.empty()) {
      std::vector<Row> measured = buffered_;
      // Later numbers may be longer, and must not be cut.
      if (buffered_.size() > rows_measured)
        measured.emplace_back(names_.size(), std::string(13, ' '));
      layout_.emplace(measured, Heading::first_row);
    }
    for (const Row& row : buffered_) layout_->print_row(row);
    buffered_.clear();
  }

  const SqlArguments* arguments_;
  CellFormat format_{"-", store::format_double,
                     [](std::string_view text) { return std::string(text); }};
  Row names_;
  std::string_view separator_;
  std::vector<Row> buffered_;
  std::optional<TableLayout> layout_;
};

}  // namespace

int sql(const std::string& store_path, const SqlArguments& arguments) {
  ResultPrinter printer(arguments);
  const query::SqlReceiver receiver{[&](const Row& names) { printer.begin(names); },
                                    [&](std::span<const Cell> cells) {
                                      printer.add(cells);
                                      return !is_output_closed();
                                    }};
  const std::vector<std::string> problems =
      query::run_sql(existing_store(store_path), arguments.query, arguments.all, receiver);
  printer.finish();
  for (const std::string& problem : problems) print_error(problem);
  return problems.empty() ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
