#include "store/imports/json_logs.hpp"

#include <algorithm>
#include <list>

#include "store/imports/lines.hpp"
#include "store/imports/row_maker.hpp"
#include "store/imports/spellings.hpp"
#include "store/limits.hpp"
#include "store/text.hpp"
#include "store/text_file.hpp"

namespace waypost::store::imports {
namespace {

/// For a file that is one JSON value, and so is held in memory.
constexpr std::size_t whole_json_bytes_max = 256 * mebibyte;

/// An object as a row of a table. Nested names are joined with `/`.
class FlatObject {
 public:
  explicit FlatObject(const Json& object) {
    if (!object.is_object())
      throw Error(ErrorKind::invalid, R"(this is not an object like {"step":1,"loss":0.5})");
    add_fields("", object);
  }

  std::vector<std::string> names;
  std::vector<Entry> entries;

 private:
  void add_fields(const std::string& prefix, const Json& object) {
    for (const auto& [name, value] : object.items()) {
      if (value.is_object()) {
        add_fields(concat(prefix, name, "/"), value);
      } else {
        names.push_back(prefix + name);
        entries.push_back(entry_of(value));
      }
    }
  }

  Entry entry_of(const Json& value) {
    if (value.is_null()) return {};
    const std::string_view text = value.is_string() ? bare(value.get_ref<const std::string&>())
                                                    : texts_.emplace_back(dump(value));
    return is_gap(text) ? Entry{} : Entry{text, read_number(text, '.')};
  }

  std::list<std::string> texts_;
};

class ObjectRows {
 public:
  ObjectRows(LogSink& sink, TableHints hints)
      : maker_(sink), hints_(std::move(hints)), columns_({}, hints_) {}

  void add(const Json& object) {
    FlatObject flat(object);
    if (std::ranges::count(flat.names, "step/0") + std::ranges::count(flat.names, "epoch/0") > 0)
      throw Error(ErrorKind::invalid,
                  R"(this has columns, not rows; save it with orient="records")");
    if (flat.names != columns_.names()) columns_ = Columns(std::move(flat.names), hints_);
    maker_.add(columns_, flat.entries);
  }

  void add_all(const Path& file, const Json& array) {
    for (std::size_t index = 0; index < array.size(); ++index) {
      try {
        add(array[index]);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::invalid) throw;
        throw Error(ErrorKind::invalid, concat(file, ": entry ", index + 1, ": ", error.what()));
      }
    }
  }

  [[nodiscard]] Findings findings(const Path& file) const {
    return {.warnings = maker_.warnings(file)};
  }

 private:
  RowMaker maker_;
  TableHints hints_;
  Columns columns_;
};

Json read_whole_json(const Path& file) {
  const std::string text = read_text_file(file, whole_json_bytes_max);
  try {
    return parse_json(text);
  } catch (const Error& error) {
    throw Error(ErrorKind::invalid,
                concat(file, ": ", error.what(), "; if it is cut off, copy it again"));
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

Findings replay_whole_json(const Path& file, const TableHints& hints, LogSink& sink) {
  const Json whole = read_whole_json(file);
  const Json& rows = whole.contains("log_history") ? whole.at("log_history") : whole;
  if (!rows.is_array())
    throw Error(ErrorKind::invalid, concat(file, ": it has no list called log_history at its top"));
  if (const Json settings = settings_of_trainer(whole); !settings.empty())
    sink.add_params(settings);
  ObjectRows objects(sink, hints);
  objects.add_all(file, rows);
  return objects.findings(file);
}

Findings replay_json_lines(const Path& file, std::uint64_t first_line, const TableHints& hints,
                           LogSink& sink) {
  ObjectRows objects(sink, hints);
  bool is_torn = false;
  for_each_line(file, [&](const TextLine& line) {
    const std::string_view text = bare(line.text);
    if (line.number < first_line || text.empty()) return;
    at_line(file, line.number, [&] {
      Json object;
      try {
        object = parse_json(text);
      } catch (const Error&) {
        is_torn = !line.has_end && text.starts_with('{');
        if (is_torn) return;
        throw;
      }
      objects.add(object);
    });
  });
  Findings findings = objects.findings(file);
  if (is_torn) {
    findings.warnings.push_back(
        concat(file, ": its last line is torn, as when a run is killed or still going"));
  }
  return findings;
}

std::optional<Json> object_in(std::string_view text) {
  try {
    return text.starts_with('{') ? std::optional(parse_json(text)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool counts_steps(const Json& object, const TableHints& hints) {
  const FlatObject flat(object);
  const Columns columns(flat.names, hints);
  const auto has_number = [&](Meaning meaning) {
    const std::optional<std::size_t> index = columns.find(meaning);
    return index && flat.entries[*index].number;
  };
  return has_number(Meaning::step) || has_number(Meaning::epoch);
}

struct JsonLines {
  /// What stands above it is a title.
  std::uint64_t first_line = 0;
  std::size_t rows_with_steps = 0;
};

JsonLines look_for_json_lines(std::string_view head, const TableHints& hints) {
  constexpr std::uint64_t title_lines_max = 10;
  JsonLines found;
  for_each_line_in(head, [&](const TextLine& line) {
    if (line.number > (found.first_line == 0 ? title_lines_max : 100)) return;
    const std::optional<Json> object = object_in(bare(line.text));
    // One that is malformed is no title, and is to be named.
    if ((object || bare(line.text).starts_with("{\"")) && found.first_line == 0)
      found.first_line = line.number;
    if (object && counts_steps(*object, hints)) ++found.rows_with_steps;
  });
  return found;
}

}  // namespace

std::optional<Log> as_json_log(const Path& file, std::string_view head, const TableHints& hints,
                               Chosen chosen) {
  const auto whole = [file, hints](LogSink& sink) { return replay_whole_json(file, hints, sink); };
  const std::string_view text = bare(head);
  if (text.starts_with('{') && text.find("\"log_history\"") != std::string_view::npos)
    return Log{file, Format::trainer_state, whole};
  if (text.starts_with('[') && bare(text.substr(1)).starts_with('{')) {
    const std::string_view rest = bare(text.substr(1));
    const std::optional<Json> first = object_in(rest.substr(0, rest.find('}') + 1));
    if (chosen == Chosen::by_folder && !(first && counts_steps(*first, hints))) return std::nullopt;
    return Log{file, Format::json_rows, whole};
  }
  const JsonLines lines = look_for_json_lines(head, hints);
  // One object with a step may well be a config or a summary.
  if (lines.first_line == 0 || (chosen == Chosen::by_folder && lines.rows_with_steps < 2))
    return std::nullopt;
  return Log{file, Format::json_rows, [file, hints, lines](LogSink& sink) {
               return replay_json_lines(file, lines.first_line, hints, sink);
             }};
}

}  // namespace waypost::store::imports
