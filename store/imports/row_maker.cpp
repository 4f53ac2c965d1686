#include "store/imports/row_maker.hpp"

#include <cmath>

#include "store/imports/spellings.hpp"
#include "store/text.hpp"

namespace waypost::store::imports {
namespace {

std::optional<std::int64_t> whole_of(std::optional<double> number) {
  if (!number || *number != std::floor(*number) || std::abs(*number) > 9e15) return std::nullopt;
  return static_cast<std::int64_t>(*number);
}

std::int64_t step_of_entry(const Entry& entry) {
  if (const auto exact = parse_number<std::int64_t>(entry.text)) return *exact;
  if (const auto whole = whole_of(entry.number)) return *whole;
  throw Error(ErrorKind::invalid,
              concat("the step ", in_quotes(entry.text),
                     " is not a whole number; correct it, or remove a row of totals or notes"));
}

/// Without the apostrophe that keeps a spreadsheet from taking it for a formula.
std::string_view unguarded(std::string_view text) {
  return text.starts_with('\'') && text.find_first_of("=+-@") == 1 ? text.substr(1) : text;
}

}  // namespace

void RowMaker::add_metric(std::string_view name, const Entry& entry) {
  auto known = seen_.find(name);
  if (known == seen_.end()) {
    if (name.empty()) {
      throw Error(ErrorKind::invalid,
                  concat(in_quotes(entry.text), " has no name; give its column one"));
    }
    check_name("metric name", name);
    known = seen_.emplace(name, Seen{}).first;
  }
  Seen& seen = known->second;
  if (entry.number) {
    seen.has_number = true;
    metrics_.emplace_back(known->first, *entry.number);
  } else if (seen.text.empty()) {
    seen.text = in_quotes(entry.text);
  }
  if (!seen.has_number || seen.text.empty()) return;
  throw Error(ErrorKind::invalid, concat(in_quotes(name), " has numbers, and also ", seen.text,
                                         ", which is none; correct that, or leave it empty"));
}

void RowMaker::add_named_value(const Columns& columns, std::span<const Entry> entries) {
  const std::optional<std::size_t> value = columns.find(Meaning::value);
  if (!value || entries[*value].text.empty()) return;
  const std::string_view name = unguarded(entries[columns.find(Meaning::name).value()].text);
  const std::optional<std::size_t> rank = columns.find(Meaning::rank);
  const std::int64_t number = rank ? whole_of(entries[*rank].number).value_or(0) : 0;
  add_metric(number == 0 ? std::string(name) : concat("rank", number, "/", name), entries[*value]);
}

void RowMaker::place(Row& row, const Columns& columns, std::size_t index, const Entry& entry) {
  const Meaning meaning = columns.meaning(index);
  if (meaning == Meaning::time)
    row.time_ms = entry.number ? time_of_number(*entry.number) : read_time(entry.text);
  if (meaning == Meaning::step) {
    row.position.step = step_of_entry(entry);
  } else if (meaning == Meaning::epoch && entry.number && std::isfinite(*entry.number)) {
    row.position.epoch = entry.number;
  } else if (meaning == Meaning::context && !entry.number) {
    row.position.context = unguarded(entry.text);
    check_name("context", row.position.context);
  } else if (meaning == Meaning::run) {
    if (run_.empty()) run_ = entry.text;
    if (run_ == entry.text) return;
    throw Error(ErrorKind::invalid, concat("it has several runs, ", in_quotes(run_), " and ",
                                           in_quotes(entry.text), "; save each as a file"));
  } else if (meaning < Meaning::run && (meaning != Meaning::time || !row.time_ms)) {
    add_metric(columns.names()[index], entry);
  }
}

void RowMaker::watch_steps(const Row& row) {
  if (!row.position.step || remarks_.contains("steps")) return;
  for (const Metric& metric : row.metrics) {
    auto& last_steps = seen_.find(metric.name)->second.last_steps;
    const auto [last, is_new] = last_steps.emplace(row.position.context, *row.position.step);
    if (is_new || std::exchange(last->second, *row.position.step) < *row.position.step) continue;
    remarks_["steps"] =
        concat("the steps of ", in_quotes(metric.name), " come again from ", *row.position.step,
               ", and all stay in one series; if they are of several runs, ranks or epochs, split "
               "the file or choose a --step-column");
  }
}

void RowMaker::add(const Columns& columns, std::span<const Entry> entries, bool is_unended) {
  if (!counts_epochs_) counts_epochs_ = !columns.find(Meaning::step) && !columns.is_stepless();
  if (const auto hidden = columns.find(Meaning::hidden); hidden && entries[*hidden].number == 1) {
    remarks_["hidden"] = "the points that are marked as hidden are left out";
    return;
  }
  Row row{.is_unended = is_unended};
  metrics_.clear();
  for (std::size_t index = 0; index < columns.size(); ++index) {
    if (!entries[index].text.empty()) place(row, columns, index, entries[index]);
  }
  add_named_value(columns, entries);
  if (metrics_.empty()) return;
  if (*counts_epochs_ && !row.position.step) {
    row.position.step = whole_of(row.position.epoch);
    if (row.position.epoch && !row.position.step)
      throw Error(ErrorKind::invalid,
                  "there is no step, and the epoch is no whole number; add --step-column NAME, or "
                  "none to keep the rows' order");
    if (!row.position.step)
      remarks_["stepless"] = "it has points without a step; --step-column names a column for that";
  }
  if (is_unended)
    remarks_["unended"] =
        "its last line has no end; if that is still being written, import it again later";
  row.metrics = metrics_;
  watch_steps(row);
  sink_->add_row(row);
}

std::vector<std::string> RowMaker::warnings(const Path& file) const {
  constexpr std::size_t named_max = 10;
  std::vector<std::string> lines;
  std::size_t count = 0;
  for (const auto& [name, seen] : seen_) {
    if (seen.has_number || ++count > named_max) continue;
    lines.push_back(concat(file, ": ", in_quotes(name), " is left out: it has no number, but ",
                           seen.text, " and the like"));
  }
  if (count > named_max) lines.push_back(concat(file, ": so are ", count - named_max, " more"));
  for (const auto& [topic, remark] : remarks_) lines.push_back(concat(file, ": ", remark));
  return lines;
}

}  // namespace waypost::store::imports
