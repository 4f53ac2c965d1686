#include "store/imports/rows/row_maker.hpp"

#include <cmath>

#include "store/base/text.hpp"
#include "store/imports/rows/column_survey.hpp"
#include "store/imports/source/cell_parsing.hpp"
#include "store/imports/source/times.hpp"

namespace waypost::store::imports {
namespace {

std::int64_t step_of_entry(const Entry& entry) {
  if (const auto exact = parse_number<std::int64_t>(without_total(entry.text))) return *exact;
  if (const auto integer = as_integer(entry.number)) return *integer;
  throw invalid_input("the step ", in_quotes(entry.text),
                      " is not a whole number; correct it, or remove a row of totals or notes");
}

/// Removes the apostrophe that keeps a spreadsheet from reading a cell as a formula.
std::string_view without_formula_escape(std::string_view text) {
  return text.starts_with('\'') && text.find_first_of("=+-@") == 1 ? text.substr(1) : text;
}

}  // namespace

void RowMaker::add_metric(std::string_view name, const Entry& entry) {
  if (name.empty()) throw invalid_input(in_quotes(entry.text), " has no name; give its column one");
  // The uploader gives the series of a run's other ranks these same names.
  const std::string ranked = rank_ == 0 ? "" : concat("rank", rank_, "/", name);
  if (rank_ != 0) name = ranked;
  auto known = seen_.find(name);
  if (known == seen_.end()) {
    check_name("metric name", name);
    known = seen_.emplace(name, Seen{}).first;
  }
  Seen& seen = known->second;
  if (entry.number) {
    seen.has_number = true;
    metrics_.emplace_back(known->first, *entry.number);
  } else if (is_stream_) {
    left_out_ += concat(left_out_.empty() ? "" : ", ", in_quotes(name));
  } else if (seen.text.empty()) {
    seen.text = in_quotes(entry.text);
  }
  if (!seen.has_number || seen.text.empty()) return;
  throw invalid_input(in_quotes(name), " has numbers, and also ", seen.text,
                      ", which is not a number; correct that cell, or leave it empty");
}

void RowMaker::add_named_value(std::span<const Entry> entries) {
  const std::optional<std::size_t> value = columns_.find(ColumnRole::value);
  if (!value || entries[*value].text.empty()) return;
  add_metric(without_formula_escape(entries[columns_.find(ColumnRole::name).value()].text),
             entries[*value]);
}

void RowMaker::add_params(std::span<const Entry> entries) {
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const Entry& entry = entries[index];
    if (entry.params == nullptr) continue;
    const std::string& name = columns_.names()[index];
    const std::string before = std::exchange(params_[name], entry.text);
    // Unchanged parameters are repeated if they have a line of their own, which may begin another
    // training.
    if (before != entry.text || metrics_.empty()) sink_->add_params(*entry.params);
    if (before.empty() || before == entry.text || metrics_.empty()) continue;
    notices_["params"] =
        concat(in_quotes(name), " changes between rows, and its last values are the parameters");
  }
}

std::int64_t RowMaker::rank_of(std::span<const Entry> entries) const {
  const std::optional<std::size_t> index = columns_.find(ColumnRole::rank);
  return index ? as_integer(entries[*index].number).value_or(0) : 0;
}

void RowMaker::place(Row& row, std::size_t index, const Entry& entry) {
  const std::string& name = columns_.names()[index];
  switch (columns_.role(index)) {
    case ColumnRole::step:
      row.position.step = step_of_entry(entry);
      return;
    case ColumnRole::epoch: {
      const auto epoch = entry.number || hints_.is_version_1
                             ? entry.number
                             : parse_number<double>(without_total(entry.text));
      if (!epoch || !std::isfinite(*epoch)) break;
      row.position.epoch = epoch;
      row.outer_count += *epoch;
      return;
    }
    case ColumnRole::context:
      if (entry.number) break;
      row.position.context = without_formula_escape(entry.text);
      check_name("context", row.position.context);
      return;
    case ColumnRole::rank:
      if (as_integer(entry.number) || hints_.is_version_1) return;
      if (entry.number) break;
      throw invalid_input("the rank ", in_quotes(entry.text), " is not a whole number; correct it");
    case ColumnRole::attempt:
      row.outer_count += entry.number.value_or(0);
      return;
    case ColumnRole::metric:
      if (columns_.folded_name(index) == "episode") row.outer_count += entry.number.value_or(0);
      break;
    case ColumnRole::run:
    case ColumnRole::time:
    case ColumnRole::name:
    case ColumnRole::value:
    case ColumnRole::hidden:
    case ColumnRole::ignored:
      return;
  }
  add_metric(name, entry);
}

std::optional<std::int64_t> RowMaker::time_of(std::size_t index, const Entry& entry) const {
  if (!entry.number)
    return hints_.is_version_1 ? read_iso_time(entry.text)
                               : read_time(entry.text, hints_.date_order);
  if (const auto unix_time = time_of_number(*entry.number)) return unix_time;
  // A growing duration passes through the numbers that spell dates, and must stay a metric.
  const std::string& folded = columns_.folded_name(index);
  const auto seen = seen_.find(columns_.names()[index]);
  const bool may_be_duration = folded == "time" || folded.starts_with("wall") || folded == "ts" ||
                               folded == "created" ||
                               (seen != seen_.end() && seen->second.has_number);
  const bool is_too_long_for_one = *entry.number > 1e13;
  if (hints_.is_version_1 || (may_be_duration && !is_too_long_for_one)) return std::nullopt;
  return date_of_number(*entry.number);
}

void RowMaker::place_in_time(Row& row, std::span<const Entry> entries) {
  const auto note = [&](std::int64_t time_ms, std::string_view text) {
    if (row.time_ms) return;
    row.time_ms = time_ms;
    row.is_time_ambiguous = hints_.date_order != DateOrder::unknown && !text.empty() &&
                            !read_time(text, DateOrder::unknown);
  };
  const std::optional<std::size_t> date =
      hints_.is_version_1 ? std::nullopt : columns_.find("date");
  for (const std::size_t index : columns_.times()) {
    const Entry& entry = entries[index];
    if (entry.text.empty()) continue;
    // The time of day may stand in a column of its own, beside the date.
    const std::string dated =
        date && !entry.number ? concat(entries[*date].text, " ", entry.text) : "";
    if (const auto time = time_of(index, entry)) {
      note(*time, entry.number ? "" : entry.text);
    } else if (const auto joined = read_time(dated, hints_.date_order)) {
      note(*joined, dated);
    } else if (!is_stream_ && !hints_.is_version_1 && !entry.number &&
               read_time(entry.text, DateOrder::day_first)) {
      notices_["dates"] =
          concat(in_quotes(columns_.names()[index]), " is left out: ", in_quotes(entry.text),
                 " may begin with the day or the month; write dates as 2024-05-01");
    } else {
      add_metric(columns_.names()[index], entry);
    }
  }
}

void RowMaker::count_epochs(Row& row) {
  if (!*counts_epochs_ || row.position.step) return;
  row.position.step = as_integer(row.position.epoch);
  if (row.position.step || is_stream_) return;
  if (row.position.epoch) {
    throw invalid_input(
        "there is no step, and the epoch is not a whole number; add --step-column NAME, or "
        "--step-column none to keep the rows' order");
  }
  notices_["stepless"] = "it has points without a step; --step-column names a column for that";
}

void RowMaker::add(const std::vector<std::string>& names, std::span<const Entry> entries,
                   bool is_unterminated) {
  if (names != columns_.names()) columns_ = Columns(names, hints_);
  if (const auto hidden = columns_.find(ColumnRole::hidden);
      hidden && entries[*hidden].number == 1) {
    notices_["hidden"] = "the points that are marked as hidden are left out";
    return;
  }
  guard_.check_names(columns_, entries);
  Row row{.position = {.step = defaults_.step, .context = defaults_.context},
          .is_unterminated = is_unterminated};
  metrics_.clear();
  left_out_.clear();
  rank_ = rank_of(entries);
  for (std::size_t index = 0; index < columns_.size(); ++index) {
    if (!entries[index].text.empty() && entries[index].params == nullptr)
      place(row, index, entries[index]);
  }
  place_in_time(row, entries);
  add_named_value(entries);
  row.metrics = metrics_;
  if (!counts_epochs_ && (!metrics_.empty() || hints_.is_version_1))
    counts_epochs_ = !columns_.find(ColumnRole::step) && hints_.step_column != "none";
  if (!metrics_.empty()) count_epochs(row);
  if (!row.position.epoch) row.position.epoch = defaults_.epoch;
  if (!metrics_.empty() && !hints_.is_version_1) guard_.check_steps(columns_, entries, row);
  add_params(entries);
  if (!metrics_.empty()) sink_->add_row(row);
  if (is_unterminated && !metrics_.empty()) {
    notices_["unended"] =
        "its last line has no newline; if the file is still being written, import it again later";
  }
  if (left_out_.empty()) return;
  throw invalid_input("left out ", left_out_, ", since a metric must be a number; ",
                      "text belongs under \"config\", or in --param");
}

Diagnostics RowMaker::diagnostics(const Path& file) const {
  constexpr std::size_t named_max = 10;
  Diagnostics found;
  std::size_t count = 0;
  for (const auto& [name, seen] : seen_) {
    if (seen.has_number || ++count > named_max) continue;
    found.warn(file, in_quotes(name), " is left out: it has no numbers, only text such as ",
               seen.text);
  }
  if (count > named_max) found.warn(file, "so are ", count - named_max, " more");
  for (const auto& [topic, notice] : notices_) found.warn(file, notice);
  return found;
}

Diagnostics replay_rows(const Path& file, const TableHints& hints, LogSink& sink,
                        const std::function<void(EntrySink&)>& read) {
  ColumnSurvey survey(hints);
  if (!hints.is_version_1) until_stopped([&] { read(survey); });
  RowMaker maker(sink, hints.is_version_1 ? hints : survey.result());
  read(maker);
  return maker.diagnostics(file);
}

}  // namespace waypost::store::imports
