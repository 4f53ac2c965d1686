#include "tools/query/export.hpp"

#include <cmath>

#include "store/base/limits.hpp"
#include "store/base/sqlite.hpp"
#include "store/base/text.hpp"
#include "store/read/metadata.hpp"
#include "store/read/series_names.hpp"
#include "store/read/series_order.hpp"

namespace waypost::query {
namespace {

using store::Attempt;
using store::concat;
using store::Experiment;
using store::NamedSeries;
using store::Point;
using store::sqlite::Cell;

/// Calls `for_series(series)`, and what that returns with each of the series' points.
template <typename ForSeries>
void for_each_point(Experiment& experiment, bool all, ForSeries for_series) {
  for (const NamedSeries& series : store::named_series(experiment.history())) {
    auto for_point = for_series(series);
    const auto use = [&](const Point& point) {
      for_point(point, experiment.attempts()[point.attempt]);
    };
    if (all) {
      experiment.for_each_point(series.key, use);
    } else {
      store::OrderedPoints points(experiment.cursor(series.key));
      while (const Point* const point = points.next()) use(*point);
    }
  }
}

std::string step_or(const Point& point, std::string_view none) {
  return (point.flags & store::has_step) != 0 ? std::to_string(point.step) : std::string(none);
}

std::string epoch_or(const Point& point, std::string_view none) {
  return (point.flags & store::has_epoch) != 0 ? store::format_double(point.epoch)
                                               : std::string(none);
}

}  // namespace

std::string csv_text(std::string_view text) {
  const bool is_formula = text.find_first_of("=+-@\t\r") == 0;
  if (!is_formula && text.find_first_of(",;\"\r\n\t") == std::string_view::npos) {
    return std::string(text);
  }
  std::string field = is_formula ? "\"'" : "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field + "\"";
}

void export_jsonl(Experiment& experiment, bool all, const TextSink& write) {
  for_each_point(experiment, all, [&](const NamedSeries& series) {
    const store::SeriesKey& key = series.key;
    return [&, opening = concat(R"({"name":)", store::dump(key.name), R"(,"context":)",
                                store::json_string_or_null(key.context))](const Point& point,
                                                                          const Attempt& attempt) {
      std::string line = concat(opening, R"(,"step":)", step_or(point, "null"), R"(,"value":)",
                                point.has(store::is_text) ? store::dump(experiment.text_of(point))
                                                          : store::json_number(point.value),
                                R"(,"time":)", point.time_ms, R"(,"rank":)", attempt.rank,
                                R"(,"attempt":)", attempt.number);
      if ((point.flags & store::has_epoch) != 0)
        line += R"(,"epoch":)" + store::format_double(point.epoch);
      if (all) line += point.is_hidden ? R"(,"hidden":true)" : R"(,"hidden":false)";
      write(line + "}\n");
    };
  });
}

void export_csv(Experiment& experiment, bool all, const TextSink& write) {
  write(concat("name,context,step,value,time,rank,attempt,epoch", all ? ",hidden\n" : "\n"));
  for_each_point(experiment, all, [&](const NamedSeries& series) {
    const store::SeriesKey& key = series.key;
    return [&, opening = concat(csv_text(key.name), ",", csv_text(key.context))](
               const Point& point, const Attempt& attempt) {
      std::string line = concat(opening, ",", step_or(point, ""), ",",
                                point.has(store::is_text) ? csv_text(experiment.text_of(point))
                                                          : store::format_double(point.value),
                                ",", point.time_ms, ",", attempt.rank, ",", attempt.number, ",",
                                epoch_or(point, ""));
      if (all) line += point.is_hidden ? ",true" : ",false";
      write(line + "\n");
    };
  });
}

void export_sqlite(Experiment& experiment, bool all, const store::Path& file) {
  const auto database = store::sqlite::Connection::scratch(file);
  // `value` has no type, so that it keeps the sign of zero and holds points that are text. A NaN
  // is NULL, since SQLite has none, and would count a word for it as 0.
  database.execute(concat("BEGIN; PRAGMA user_version=", store::format_version, ";", R"(
    CREATE TABLE points(key TEXT, name TEXT, context TEXT, step INTEGER, value, time INTEGER,
                        rank INTEGER, attempt INTEGER, epoch REAL, hidden INTEGER);
    CREATE TABLE params(key TEXT, name TEXT, value))"));
  const std::string experiment_key = experiment.key();
  store::sqlite::Statement add_point(database, "INSERT INTO points VALUES (?,?,?,?,?,?,?,?,?,?)");
  for_each_point(experiment, all, [&](const NamedSeries& series) {
    return [&](const Point& point, const Attempt& attempt) {
      const std::string& context = series.key.context;
      Cell value = std::isnan(point.value) ? Cell() : Cell(point.value);
      if (point.has(store::is_text)) value = Cell(experiment.text_of(point));
      add_point.run(std::initializer_list<Cell>{
          experiment_key, series.name, context.empty() ? Cell() : Cell(context),
          (point.flags & store::has_step) != 0 ? Cell(point.step) : Cell(), value, point.time_ms,
          std::int64_t{attempt.rank}, static_cast<std::int64_t>(attempt.number),
          (point.flags & store::has_epoch) != 0 ? Cell(point.epoch) : Cell(),
          std::int64_t{point.is_hidden ? 1 : 0}});
    };
  });
  store::sqlite::Statement add_param(database,
                                     "INSERT INTO params VALUES (?,?,json_extract(?,'$'))");
  const store::Metadata metadata(experiment.history());
  for (const auto& [name, values] : metadata.parameters) {
    const std::string json = store::dump(values.back().value);
    add_param.run(std::initializer_list<Cell>{experiment_key, name, json});
  }
  database.execute("COMMIT");
}

}  // namespace waypost::query
