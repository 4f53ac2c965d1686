// `waypost ls`: takes each summary from the index, filters and sorts them, and prints a table or
// JSON. The built-in columns are defined in tools/query/ls_columns.hpp, and `choose_columns` here
// names those that are shown by default.
#include <algorithm>
#include <cmath>

#include "store/base/text.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/table.hpp"
#include "tools/cli/terminal/terminal.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/cli/viewing/csv_cells.hpp"
#include "tools/cli/viewing/list_filter.hpp"
#include "tools/query/upload_annotator.hpp"

namespace waypost::cli {
namespace {

using query::Field;
using query::FieldValue;

std::string text_of_field(const FieldValue& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* number = std::get_if<double>(&value)) return rounded(*number);
  if (const auto* time = std::get_if<query::Timestamp>(&value)) return store::format_time(time->ms);
  if (const auto* seconds = std::get_if<query::Seconds>(&value))
    return format_duration(seconds->count);
  return "-";
}

std::string heading_of(const Field& field) {
  std::string heading = field.text();
  if (field.column_name().empty()) return heading;
  for (char& character : heading)
    character = character == '_' ? ' ' : static_cast<char>(std::toupper(character));
  return heading;
}

/// Collects the rows. It keeps only what is printed of each experiment, and with a limit only of
/// the first few, so that a large store needs little memory.
class ExperimentList {
 public:
  explicit ExperimentList(const ListArguments& arguments)
      : arguments_(&arguments),
        filter_(arguments),
        order_(arguments.sort.empty() ? "created" : arguments.sort),
        is_descending_((order_.kind() == Field::Kind::max) != arguments.reverse) {
    choose_columns();
    for (const Field* const field : fields()) unknown_.push_back(*field);
  }

  void add(const store::Summary& summary) {
    is_store_empty_ = false;
    for (Field& field : unknown_) field.consider(summary);
    std::erase_if(unknown_, [](const Field& field) { return field.is_known(); });
    if (!filter_.is_candidate(summary)) return;
    for (query::Condition& condition : filter_.conditions())
      is_stale_ |= condition.field().consider(summary);
    if (!filter_.meets_conditions(summary)) return;
    for (Field& field : columns_) is_stale_ |= field.consider(summary);
    is_stale_ |= order_.consider(summary);
    is_order_a_metric_too_ |=
        order_.kind() == Field::Kind::builtin &&
        std::ranges::count(summary.metrics, arguments_->sort, &store::MetricSummary::name) > 0;
    entries_.push_back({order_.of(summary), summary.created_ms, summary.key, cells_of(summary)});
    if (arguments_->limit && entries_.size() / 2 > std::max<std::size_t>(*arguments_->limit, 100))
      sort_and_cut();
  }

  /// If a later experiment has changed what a name means, this discards all rows and returns true.
  /// The experiments must then be added again.
  bool reset_if_stale() {
    if (is_stale_) entries_.clear();
    return std::exchange(is_stale_, false);
  }

  /// Throws for a name that is unknown or ambiguous. A list that is sorted by nothing, or by one
  /// run's training loss and another's validation loss, would look right.
  void check_field_names() {
    if (is_store_empty_) return;
    for (const Field& field : unknown_) field.require();
    for (const Field* const field : fields()) {
      if (field->is_known()) field->require();
    }
    const std::string& sort = arguments_->sort;
    if (is_order_a_metric_too_) {
      throw Error(ErrorKind::invalid,
                  concat(store::in_quotes(sort), " may mean the column 'run:", sort,
                         "' or the metric 'last:", sort, "'; name one in full"));
    }
    if (!entries_.empty() && !order_.is_known())
      throw Error(ErrorKind::not_found,
                  "none of the chosen experiments has " + store::in_quotes(sort) + " to sort by");
  }

  void print_all() {
    sort_and_cut();
    if (arguments_->as_csv) {
      print_csv();
    } else {
      arguments_->as_json ? print_objects() : print_rows();
    }
    flush_output();
  }

 private:
  struct Entry {
    FieldValue place;
    std::int64_t created_ms;
    std::string key;
    /// With `--json` or `--csv`, the only cell is the whole object or line.
    Row cells;
  };

  std::vector<const Field*> fields() {
    std::vector<const Field*> all{&order_};
    for (const Field& field : columns_) all.push_back(&field);
    for (const query::Condition& condition : filter_.conditions())
      all.push_back(&condition.field());
    return all;
  }

  void choose_columns() {
    std::vector<std::string> names = split_at_commas(arguments_->columns);
    const bool adds = names.empty() || names.front().starts_with('+');
    const auto add_column = [&](const Field& field) {
      if (std::ranges::count(columns_, field.text(), &Field::text) == 0) columns_.push_back(field);
    };
    if (adds && !arguments_->as_json) {
      for (const char* name : {"key", "name", "project", "state", "health", "last_seen", "unsent"})
        columns_.emplace_back(name, Field::Kind::builtin);
      expendable_ = {"PROJECT", "LAST SEEN", "UNSENT"};
    }
    if (adds && !arguments_->sort.empty()) add_column(order_);
    for (const std::string& name : names)
      add_column(Field(name.substr(name.starts_with('+') ? 1 : 0)));
    for (const query::Condition& condition : filter_.conditions()) {
      if (adds) add_column(condition.field());
    }
  }

  [[nodiscard]] Row cells_of(const store::Summary& summary) const {
    if (arguments_->as_csv) {
      std::vector<FieldValue> values;
      values.reserve(columns_.size());
      for (const Field& field : columns_) values.push_back(field.of(summary));
      return {csv_line(values)};
    }
    Row cells;
    if (!arguments_->as_json) {
      cells.reserve(columns_.size());
      for (const Field& field : columns_) {
        const FieldValue value = field.of(summary);
        cells.push_back(
            field.column_name() == "size"
                ? store::format_bytes(static_cast<std::uint64_t>(std::get<double>(value)))
                : text_of_field(value));
      }
      return cells;
    }
    std::string columns;
    for (const Field& field : columns_)
      columns += concat(columns.empty() ? "" : ",", store::dump(field.text()), ":",
                        query::json_text_of(field.of(summary)));
    const query::UploadStatus upload = query::upload_status_of(summary);
    // The JSON is written as text, since building ten thousand trees takes longer than all the
    // rest.
    return {
        concat(R"({"key":")", summary.key, R"(","name":)", store::json_string_or_null(summary.name),
               R"(,"project":)", store::json_string_or_null(summary.project), R"(,"state":")",
               store::name_of(summary.state), R"(","health":")", name_of(summary.health.kind),
               R"(","archived":)", summary.is_archived ? "true" : "false", R"(,"tags":)",
               store::dump(summary.tags), R"(,"created":)", summary.created_ms, R"(,"last_seen":)",
               summary.last_seen_ms, R"(,"acknowledged":")", name_of(upload.stage),
               R"(","unsent_points":)", upload.unsent.points, R"(,"columns":{)", columns, "}}")};
  }

  /// Sorts the rows and applies the limit. In either direction, numbers come before text, and NaN
  /// and absent values come last.
  void sort_and_cut() {
    const auto class_of = [](const FieldValue& value) {
      const auto* const number = std::get_if<double>(&value);
      return number != nullptr && std::isnan(*number) ? 7 : 2 * value.index();
    };
    std::ranges::sort(entries_, [&](const Entry& left, const Entry& right) {
      if (class_of(left.place) != class_of(right.place))
        return class_of(left.place) < class_of(right.place);
      if (left.place < right.place || right.place < left.place)
        return (left.place < right.place) != is_descending_;
      return std::tie(left.created_ms, left.key) < std::tie(right.created_ms, right.key);
    });
    entries_.resize(std::min(entries_.size(), arguments_->limit.value_or(entries_.size())));
  }

  void print_objects() const {
    print("[");
    for (const Entry& entry : entries_)
      print((&entry == entries_.data() ? "" : ",") + entry.cells.front());
    print("]\n");
  }

  void print_csv() const {
    std::vector<FieldValue> headings;
    headings.reserve(columns_.size());
    for (const Field& field : columns_) headings.emplace_back(field.text());
    print(csv_line(headings));
    for (const Entry& entry : entries_) print(entry.cells.front());
  }

  void print_rows() {
    std::vector<Row> rows(1);
    for (const Field& field : columns_) rows.front().push_back(heading_of(field));
    for (Entry& entry : entries_) rows.push_back(std::move(entry.cells));
    const auto keys =
        static_cast<std::size_t>(std::ranges::find(rows.front(), "KEY") - rows.front().begin());
    if (keys < columns_.size() && screen_columns()) shorten_keys(rows, keys);
    print_table(rows, Heading::first_row, expendable_);
  }

  /// Cuts the keys to the shortest starts, of at least 8 characters, that tell the rows apart.
  /// Every command takes the start of a key.
  static void shorten_keys(std::vector<Row>& rows, std::size_t column) {
    std::vector<std::string_view> keys;
    keys.reserve(rows.size());
    for (const Row& row : rows) keys.emplace_back(row[column]);
    std::ranges::sort(keys);
    std::size_t length = 8;
    for (std::size_t index = 1; index < keys.size(); ++index) {
      const std::string_view key = keys[index];
      length = std::max(length, static_cast<std::size_t>(
                                    std::ranges::mismatch(key, keys[index - 1]).in1 - key.begin()) +
                                    1);
    }
    for (Row& row : rows) row[column].resize(std::min(length, row[column].size()));
  }

  const ListArguments* arguments_;
  ListFilter filter_;
  Field order_;
  bool is_descending_;
  std::vector<Field> columns_;
  Row expendable_;
  /// Copies of the fields that no experiment in the whole store has had so far.
  std::vector<Field> unknown_;
  bool is_store_empty_ = true;
  bool is_stale_ = false;
  bool is_order_a_metric_too_ = false;
  std::vector<Entry> entries_;
};

}  // namespace

int list(const std::string& store_path, const ListArguments& arguments) {
  std::optional<ExperimentList> experiments;
  try {
    experiments.emplace(arguments);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  const store::Store store = existing_store(store_path);
  warn_of_renamed_experiments(store);
  std::vector<std::string> problems;
  const auto add = [&](const store::Summary& summary) {
    experiments->add(summary);
    std::ranges::copy(summary.problems, std::back_inserter(problems));
  };
  do {
    problems.clear();
    std::ranges::copy(query::for_each_annotated_summary(store, add), std::back_inserter(problems));
  } while (experiments->reset_if_stale());
  try {
    experiments->check_field_names();
  } catch (const Error& error) {
    for (const std::string& problem : problems) print_error(problem);
    throw UsageError(error.what());
  }
  experiments->print_all();
  for (const std::string& problem : problems) print_error(problem);
  return problems.empty() ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
