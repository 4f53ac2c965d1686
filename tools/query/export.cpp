#include "tools/query/export.hpp"

#include "store/base/csv_text.hpp"
#include "store/base/text.hpp"
#include "store/read/series_names.hpp"
#include "store/read/series_order.hpp"

namespace waypost::query {
namespace {

using store::Attempt;
using store::Experiment;
using store::NamedSeries;
using store::Point;

/// Calls `for_series` once for each series, and the function that it returns for each point. This
/// lets a format encode the series' name only once.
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
  return point.has(store::has_step) ? std::to_string(point.step) : std::string(none);
}

}  // namespace

void export_jsonl(Experiment& experiment, const ExportOptions& options, const TextSink& write) {
  const bool all = options.all;
  const std::string source = options.experiment_name
                                 ? concat(R"("key":")", experiment.key(), R"(","experiment":)",
                                          store::json_string_or_null(*options.experiment_name), ",")
                                 : "";
  for_each_point(experiment, all, [&](const NamedSeries& series) {
    const store::SeriesKey& key = series.key;
    return [&, prefix = concat("{", source, R"("name":)", store::dump(key.name), R"(,"context":)",
                               store::json_string_or_null(key.context))](const Point& point,
                                                                         const Attempt& attempt) {
      std::string line = concat(prefix, R"(,"step":)", step_or(point, "null"), R"(,"value":)",
                                point.has(store::is_text) ? store::dump(experiment.text_of(point))
                                                          : store::json_number(point.value),
                                R"(,"time":)", point.time_ms, R"(,"rank":)", attempt.rank,
                                R"(,"attempt":)", attempt.number);
      if (point.has(store::has_epoch)) line += R"(,"epoch":)" + store::format_double(point.epoch);
      if (all) line += point.is_hidden ? R"(,"hidden":true)" : R"(,"hidden":false)";
      write(line + "}\n");
    };
  });
}

std::string csv_headings(const ExportOptions& options) {
  return concat(options.experiment_name ? "key,experiment," : "",
                "name,context,step,value,time,rank,attempt,epoch",
                options.all ? ",hidden\n" : "\n");
}

void export_csv(Experiment& experiment, const ExportOptions& options, const TextSink& write) {
  const bool all = options.all;
  const std::string source =
      options.experiment_name
          ? concat(experiment.key(), ",", store::csv_text(*options.experiment_name), ",")
          : "";
  for_each_point(experiment, all, [&](const NamedSeries& series) {
    const store::SeriesKey& key = series.key;
    return
        [&, prefix = concat(source, store::csv_text(key.name), ",", store::csv_text(key.context))](
            const Point& point, const Attempt& attempt) {
          std::string line =
              concat(prefix, ",", step_or(point, ""), ",",
                     point.has(store::is_text) ? store::csv_text(experiment.text_of(point))
                                               : store::format_double(point.value),
                     ",", point.time_ms, ",", attempt.rank, ",", attempt.number, ",",
                     point.has(store::has_epoch) ? store::format_double(point.epoch) : "");
          if (all) line += point.is_hidden ? ",true" : ",false";
          write(line + "\n");
        };
  });
}

}  // namespace waypost::query
