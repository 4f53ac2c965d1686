#include "store/imports/formats/json_logs.hpp"

#include <algorithm>
#include <map>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/imports/formats/flat_object.hpp"
#include "store/imports/rows/row_maker.hpp"
#include "store/imports/source/cell_parsing.hpp"
#include "store/imports/source/lines.hpp"
#include "store/imports/source/times.hpp"

namespace waypost::store::imports {
namespace {

constexpr std::string_view json_format = "JSON";

/// The limit for a file that is one JSON value, and so is held in memory.
constexpr std::size_t whole_json_bytes_max = 256 * mebibyte;

void add_object(EntrySink& rows, const Json& object, const TableHints& hints) {
  const FlatObject flat(object, hints);
  if (std::ranges::count(flat.names, "step/0") + std::ranges::count(flat.names, "epoch/0") > 0)
    throw invalid_input(R"(this has columns, not rows; save it with orient="records")");
  rows.add(flat.names, flat.entries, /*is_unterminated=*/false);
}

Diagnostics replay_array(const Path& file, const Json& array, const TableHints& hints,
                         LogSink& sink) {
  return replay_rows(file, hints, sink, [&](EntrySink& rows) {
    for (std::size_t index = 0; index < array.size(); ++index)
      locating_errors([&] { add_object(rows, array[index], hints); }, file, ": entry ", index + 1);
  });
}

Json read_whole_json(const Path& file) {
  const std::string text = read_text_file(file, whole_json_bytes_max);
  try {
    return parse_json(text);
  } catch (const Error& error) {
    throw invalid_input(file, ": ", error.what(), "; if it is cut off, copy it again");
  }
}

Json settings_of_trainer(const Json& state) {
  Json settings = Json::object();
  for (const char* name : {"eval_steps", "logging_steps", "max_steps", "num_train_epochs",
                           "save_steps", "train_batch_size", "trial_name", "trial_params"}) {
    if (state.contains(name) && !state.at(name).is_null()) settings[name] = state.at(name);
  }
  return settings;
}

Diagnostics replay_whole_json(const Path& file, const TableHints& hints, LogSink& sink) {
  const Json whole = read_whole_json(file);
  const Json& rows = whole.contains("log_history") ? whole.at("log_history") : whole;
  if (!rows.is_array()) throw invalid_input(file, ": it has no list called log_history at its top");
  if (const Json settings = settings_of_trainer(whole); !settings.empty())
    sink.add_params(settings);
  return replay_array(file, rows, hints, sink);
}

/// Returns nothing unless the text is one well-formed JSON object.
std::optional<Json> object_in(std::string_view text) {
  try {
    return text.starts_with('{') ? std::optional(parse_json(text)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

Diagnostics replay_json_lines(const Path& file, std::uint64_t first_line, const TableHints& hints,
                              LogSink& sink) {
  bool is_torn = false;
  Diagnostics diagnostics = replay_rows(file, hints, sink, [&](EntrySink& rows) {
    for_each_line(file, [&](const TextLine& line) {
      const std::string_view text = strip_whitespace(line.text);
      if (line.number < first_line || text.empty()) return;
      is_torn = !line.has_end && text.starts_with('{') && !object_in(text);
      if (!is_torn) at_line(file, line.number, [&] { add_object(rows, parse_json(text), hints); });
    });
  });
  if (is_torn)
    diagnostics.warn(file, "its last line is incomplete, as when a run is killed or still going");
  return diagnostics;
}

bool counts_steps(const Json& object, const TableHints& hints) {
  const FlatObject flat(object, hints);
  const Columns columns(flat.names, hints);
  const auto has_number = [&](ColumnRole role) {
    const std::optional<std::size_t> index = columns.find(role);
    return index && flat.entries[*index].number;
  };
  return has_number(ColumnRole::step) || has_number(ColumnRole::epoch);
}

/// Whether the text may be what pandas' `to_json` writes: one object of objects, in which the
/// first key of either level is a row's number.
bool starts_like_data_frame(std::string_view text) {
  if (!text.starts_with('{') || text.find("\n{") != std::string_view::npos) return false;
  const auto take_key = [&text] {
    const std::size_t first = text.find('"') + 1;
    const std::string_view key = text.substr(first, text.find('"', first) - first);
    text = strip_whitespace(text.substr(text.find(':', first + key.size()) + 1));
    return key;
  };
  const std::string_view outer = take_key();
  return text.starts_with('{') &&
         (parse_number<std::int64_t>(outer) || parse_number<std::int64_t>(take_key()));
}

/// Returns a data frame's rows in the order of their numbers, which are the steps if no column is.
/// An object that turns out not to be a data frame is one row.
Json rows_of_data_frame(const Json& frame, const TableHints& hints) {
  std::map<std::int64_t, Json> numbered;
  for (const auto& [outer, cells] : frame.items()) {
    if (!cells.is_object()) return Json::array({frame});
    for (const auto& [inner, cell] : cells.items()) {
      const auto inner_number = parse_number<std::int64_t>(inner);
      const auto number = inner_number ? inner_number : parse_number<std::int64_t>(outer);
      if (!number) return Json::array({frame});
      numbered[*number][inner_number ? outer : inner] = cell;
    }
  }
  const bool has_steps =
      hints.step_column == "none" || std::ranges::any_of(numbered, [&](const auto& row) {
        return counts_steps(row.second, hints);
      });
  Json rows = Json::array();
  for (auto& [number, row] : numbered) {
    // An index of dates is written as Unix time.
    const char* const name = time_of_number(static_cast<double>(number)) ? "timestamp" : "step";
    if (!has_steps) row[hints.step_column == "index" ? "index" : name] = number;
    rows.push_back(std::move(row));
  }
  return rows;
}

/// What the head of a file shows of JSON Lines.
struct JsonLines {
  /// The line of the first object, or 0 if there is none. Earlier lines are a title.
  std::uint64_t first_line = 0;
  /// How many objects have a step or parameters.
  std::size_t rows = 0;
  std::size_t rows_with_steps = 0;
};

JsonLines look_for_json_lines(std::string_view head, const TableHints& hints) {
  constexpr std::uint64_t leading_lines_max = 10;
  JsonLines found;
  for_each_line_in(head, [&](const TextLine& line) {
    if (line.number > (found.first_line == 0 ? leading_lines_max : 100)) return;
    const std::optional<Json> object = object_in(strip_whitespace(line.text));
    // A malformed object must not be skipped as a title, so that the replay reports it.
    if ((object || strip_whitespace(line.text).starts_with("{\"")) && found.first_line == 0)
      found.first_line = line.number;
    if (!object) return;
    const bool has_step = counts_steps(*object, hints);
    const FlatObject flat(*object, hints);
    const bool has_params =
        std::ranges::any_of(flat.entries, [](const Entry& one) { return one.params != nullptr; });
    found.rows_with_steps += has_step ? 1U : 0U;
    found.rows += has_step || has_params ? 1U : 0U;
  });
  return found;
}

}  // namespace

std::optional<SourceLog> as_json_log(const Path& file, std::string_view head,
                                     const TableHints& hints, DiscoveredBy discovery) {
  const auto whole = [file, hints](LogSink& sink) { return replay_whole_json(file, hints, sink); };
  const std::string_view text = strip_whitespace(head);
  if (text.starts_with('{') && text.find("\"log_history\"") != std::string_view::npos)
    return SourceLog{file, "Transformers", whole};
  if (text.starts_with('[') && strip_whitespace(text.substr(1)).starts_with('{')) {
    const std::string_view rest = strip_whitespace(text.substr(1));
    const std::optional<Json> first = object_in(rest.substr(0, rest.find('}') + 1));
    if (discovery == DiscoveredBy::by_folder && !(first && counts_steps(*first, hints)))
      return std::nullopt;
    return SourceLog{file, json_format, whole};
  }
  if (discovery == DiscoveredBy::by_name && !hints.is_version_1 && starts_like_data_frame(text)) {
    return SourceLog{file, json_format, [file, hints](LogSink& sink) {
                       return replay_array(file, rows_of_data_frame(read_whole_json(file), hints),
                                           hints, sink);
                     }};
  }
  const JsonLines lines = look_for_json_lines(head, hints);
  // One object with a step may well be a config or a summary.
  const bool is_plainly_a_log = lines.rows >= 2 && lines.rows_with_steps >= 1;
  if (lines.first_line == 0 || (discovery == DiscoveredBy::by_folder && !is_plainly_a_log))
    return std::nullopt;
  return SourceLog{file, json_format, [file, hints, lines](LogSink& sink) {
                     return replay_json_lines(file, lines.first_line, hints, sink);
                   }};
}

}  // namespace waypost::store::imports
