// `waypost table`: prints the groups of tools/query/compare/groups.hpp for a terminal, a paper or a
// program.
#include "tools/cli/terminal/table.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/ranges.h>

#include "store/base/text.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/cli/viewing/csv_cells.hpp"
#include "tools/query/compare/groups.hpp"

namespace waypost::cli {
namespace {

/// The deviation gets two significant digits, and the mean ends at the same place.
std::string figures_text(const query::Group::Cell& cell) {
  if (!cell.figures) return "-";
  const double mean = cell.figures->mean;
  const double deviation = cell.figures->deviation;
  if (cell.count == 1 || std::isnan(mean)) return rounded(mean);
  const double decimals = 1 - std::floor(std::log10(deviation));
  if (decimals < -6 || decimals > 8 || std::abs(mean) >= 1e9)
    return fmt::format("{} ± {:.2g}", rounded(mean), deviation);
  return fmt::format("{0:.{2}f} ± {1:.{2}f}", mean, deviation,
                     std::max(0, static_cast<int>(decimals)));
}

std::string note_on(const query::Group& group) {
  std::vector<std::string> parts;
  if (group.diverged > 0) parts.push_back(concat(group.diverged, " diverged"));
  if (group.unfinished > 0) parts.push_back(concat(group.unfinished, " not finished"));
  return fmt::format("{}", fmt::join(parts, ", "));
}

/// Returns the headings and then a row for each group, for people to read.
std::vector<Row> readable_rows(const query::Comparison& comparison) {
  const bool has_notes = std::ranges::any_of(
      comparison.groups, [](const query::Group& group) { return !note_on(group).empty(); });
  std::vector<Row> rows{comparison.group_by};
  rows[0].insert(rows[0].end(), comparison.columns.begin(), comparison.columns.end());
  rows[0].emplace_back("count");
  if (has_notes) rows[0].emplace_back("note");
  for (const query::Group& group : comparison.groups) {
    Row& row = rows.emplace_back();
    for (const query::FieldValue& value : group.values) row.push_back(query::text_of(value));
    for (const query::Group::Cell& cell : group.cells) {
      const bool is_partial = cell.count > 0 && cell.count < group.keys.size();
      row.push_back(figures_text(cell) + (is_partial ? concat(" (of ", cell.count, ")") : ""));
    }
    row.push_back(std::to_string(group.keys.size()));
    if (has_notes) row.push_back(note_on(group));
  }
  return rows;
}

std::string markdown_text(std::string_view text) {
  std::string escaped;
  for (const char character : store::escape_controls(text)) {
    if (std::string_view(R"(\`*_[]<>|&~$@)").find(character) != std::string_view::npos)
      escaped += '\\';
    escaped += character;
  }
  return escaped;
}

std::string latex_text(std::string_view text) {
  // A row may not begin with a bracket or a star, which the line break before it would take.
  static const std::map<std::string_view, std::string_view> replacements{
      {"\\", R"(\textbackslash{})"},
      {"~", R"(\textasciitilde{})"},
      {"^", R"(\textasciicircum{})"},
      {"<", R"(\textless{})"},
      {">", R"(\textgreater{})"},
      {"|", R"(\textbar{})"},
      {"&", R"(\&)"},
      {"%", R"(\%)"},
      {"$", R"(\$)"},
      {"#", R"(\#)"},
      {"_", R"(\_)"},
      {"{", R"(\{)"},
      {"}", R"(\})"},
      {"[", "{[}"},
      {"*", "{*}"},
      {"--", "-{}-{}"},
      {"±", R"($\pm$)"}};
  const std::string plain = store::escape_controls(text);
  std::string escaped;
  for (std::string_view rest = plain; !rest.empty();) {
    const auto found = std::ranges::find_if(
        replacements, [&](const auto& one) { return rest.starts_with(one.first); });
    escaped += found == replacements.end() ? rest.substr(0, 1) : found->second;
    rest.remove_prefix(found == replacements.end() ? 1 : found->first.size());
  }
  return escaped;
}

template <typename Escape>
std::string joined_cells(Row row, const Escape& escape, std::string_view separator) {
  std::ranges::transform(row, row.begin(), escape);
  return fmt::format("{}", fmt::join(row, separator));
}

/// Returns an `l` or an `r` for each column, by the side that it is aligned to.
std::string alignments_of(const query::Comparison& comparison, const Row& headings) {
  std::string sides = std::string(comparison.group_by.size(), 'l') +
                      std::string(comparison.columns.size() + 1, 'r');
  sides.resize(headings.size(), 'l');
  return sides;
}

void print_markdown(const query::Comparison& comparison) {
  const std::vector<Row> rows = readable_rows(comparison);
  for (const Row& row : rows) {
    print(concat("| ", joined_cells(row, markdown_text, " | "), " |\n"));
    if (&row != rows.data()) continue;
    for (const char side : alignments_of(comparison, row)) print(side == 'l' ? "|---" : "|---:");
    print("|\n");
  }
}

void print_latex(const query::Comparison& comparison) {
  const std::vector<Row> rows = readable_rows(comparison);
  print(concat("\\begin{tabular}{", alignments_of(comparison, rows.front()), "}\n\\hline\n"));
  for (const Row& row : rows) {
    print(concat(joined_cells(row, latex_text, " & "), " \\\\\n",
                 &row == rows.data() ? "\\hline\n" : ""));
  }
  print("\\hline\n\\end{tabular}\n");
}

void print_csv(const query::Comparison& comparison) {
  std::vector<query::FieldValue> headings(comparison.group_by.begin(), comparison.group_by.end());
  for (const std::string& column : comparison.columns) {
    for (const char* figure : {" mean", " std", " count"}) headings.emplace_back(column + figure);
  }
  for (const char* name : {"count", "diverged", "unfinished"}) headings.emplace_back(name);
  print(csv_line(headings));
  for (const query::Group& group : comparison.groups) {
    std::vector<query::FieldValue> cells = group.values;
    for (const auto& [count, figures] : group.cells) {
      cells.push_back(figures ? query::FieldValue(figures->mean) : std::monostate());
      cells.push_back(figures && count > 1 ? query::FieldValue(figures->deviation)
                                           : std::monostate());
      cells.emplace_back(static_cast<double>(count));
    }
    for (const std::size_t count : {group.keys.size(), group.diverged, group.unfinished})
      cells.emplace_back(static_cast<double>(count));
    print(csv_line(cells));
  }
}

}  // namespace

int table(const std::string& store_path, const TableArguments& arguments) {
  const store::Store store = existing_store(store_path);
  const query::Comparison comparison = compare_as_typed(
      store, {.keys = arguments.keys.empty() ? arguments.keys : select_keys(store, arguments.keys),
              .group_by = split_at_commas(arguments.group_by),
              .columns = split_at_commas(arguments.columns),
              .sort = arguments.sort});
  if (arguments.as_json || arguments.format == "json") {
    print(store::dump(to_json(comparison)) + "\n");
  } else if (arguments.format == "markdown") {
    print_markdown(comparison);
  } else if (arguments.format == "latex") {
    print_latex(comparison);
  } else if (arguments.format == "csv") {
    print_csv(comparison);
  } else {
    print_table(readable_rows(comparison));
  }
  flush_output();
  for (const std::string& problem : comparison.problems) print_error(problem);
  return comparison.problems.empty() ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
