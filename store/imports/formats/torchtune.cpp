#include "store/imports/formats/torchtune.hpp"

#include "store/base/text.hpp"
#include "store/imports/rows/row_maker.hpp"
#include "store/imports/source/cell_parsing.hpp"
#include "store/imports/source/lines.hpp"

namespace waypost::store::imports {
namespace {

struct StepLine {
  std::string_view step;
  std::string_view values;
};

std::optional<StepLine> as_step_line(std::string_view line) {
  constexpr std::string_view prefix = "Step ";
  line = strip_whitespace(line);
  const std::size_t bar = line.find(" |");
  if (!line.starts_with(prefix) || bar == std::string_view::npos || bar < prefix.size())
    return std::nullopt;
  const std::string_view step = line.substr(prefix.size(), bar - prefix.size());
  if (!parse_number<std::int64_t>(step)) return std::nullopt;
  return StepLine{step, strip_whitespace(line.substr(bar + 2))};
}

/// Reads a printed number, or a tensor of one element such as `tensor([0.5], device='cuda:0')`.
Entry entry_of_printed(std::string_view text) {
  std::string_view inner = text;
  if (text.starts_with("tensor(")) {
    inner = text.substr(std::string_view("tensor(").size());
    inner = inner.starts_with('[') ? inner.substr(1, inner.find(']') - 1)
                                   : inner.substr(0, inner.find_first_of(",)"));
  }
  return is_missing(text) ? Entry{} : Entry{text, parse_number<double>(inner)};
}

/// Appends the line's `name:value` pairs. A name may hold spaces and colons, and a value holds
/// spaces only inside parentheses.
void split_pairs(std::string_view text, std::vector<std::string>& names,
                 std::vector<Entry>& entries) {
  while (!text.empty()) {
    const std::size_t first_colon = text.find(':');
    if (first_colon == std::string_view::npos)
      throw invalid_input(in_quotes(text), " is not name:value; correct it");
    const std::size_t word_end = text.find_first_of(" (", first_colon);
    const std::size_t colon = text.rfind(':', word_end);
    const bool has_brackets = word_end != std::string_view::npos && text[word_end] == '(';
    const std::size_t end =
        std::min(text.find(' ', has_brackets ? text.find(')', word_end) : word_end), text.size());
    names.emplace_back(text.substr(0, colon));
    entries.push_back(entry_of_printed(text.substr(colon + 1, end - colon - 1)));
    text = strip_whitespace(text.substr(end));
  }
}

/// Returns how many lines were left out for being of another form.
std::uint64_t read_step_lines(const Path& file, EntrySink& rows) {
  std::uint64_t other_lines = 0;
  for_each_line(file, [&](const TextLine& line) {
    const std::optional<StepLine> found = as_step_line(line.text);
    if (!found) {
      other_lines += strip_whitespace(line.text).empty() ? 0U : 1U;
      return;
    }
    std::vector<std::string> names{"step"};
    std::vector<Entry> entries{{.text = found->step}};
    at_line(file, line.number, [&] {
      try {
        split_pairs(found->values, names, entries);
      } catch (const Error&) {
        if (line.has_end) throw;
        ++other_lines;
        return;
      }
      rows.add(names, entries, !line.has_end);
    });
  });
  return other_lines;
}

Diagnostics replay_torchtune(const Path& file, bool is_version_1, LogSink& sink) {
  std::uint64_t other_lines = 0;
  Diagnostics diagnostics =
      replay_rows(file, {.step_column = "step", .is_version_1 = is_version_1}, sink,
                  [&](EntrySink& rows) { other_lines = read_step_lines(file, rows); });
  if (other_lines > 0) {
    diagnostics.warn(file, "left out ", pluralize(other_lines, "line"),
                     " not of the form 'Step 1 | name:value'");
  }
  return diagnostics;
}

}  // namespace

std::optional<SourceLog> as_torchtune_log(const Path& file, std::string_view head,
                                          const TableHints& hints, DiscoveredBy discovery) {
  bool is_one = false;
  // A job's console output may have the same lines among others, and would be a second copy.
  for_each_line_in(strip_whitespace(head), [&](const TextLine& line) {
    if (discovery == DiscoveredBy::by_folder && line.number > 1) return;
    const std::optional<StepLine> found = as_step_line(line.text);
    is_one = is_one || (found && found->values.find(':') != std::string_view::npos);
  });
  if (!is_one) return std::nullopt;
  return SourceLog{file, "torchtune", [file, hints](LogSink& sink) {
                     return replay_torchtune(file, hints.is_version_1, sink);
                   }};
}

}  // namespace waypost::store::imports
