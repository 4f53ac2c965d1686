// A summary is what a list of experiments needs to know about one of them: its labels, parameters
// and attempts, and the last and extreme values of each metric. `ls`, `show`, `sql`, the viewer and
// Python's reader all start from it. A summary is plain data that points into nothing, and
// index.hpp caches it.
//
// To add a member, fill it in `summarize`, list it in summary_codec.cpp, and raise
// `summary_version`. To show it as a column of `ls`, see tools/query/ls_columns.hpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "store/read/health.hpp"
#include "store/read/metadata.hpp"
#include "store/read/series_names.hpp"
#include "store/read/series_order.hpp"

namespace waypost::store {

/// The statistics of one series, in the default view.
struct MetricSummary {
  SeriesKey key{};
  /// The name that readers use for the series, as in `NamedSeries`.
  std::string name{};
  Ordering ordering = Ordering::step;
  std::uint64_t count = 0;
  /// The number of points that are replaced or rewound. `count` does not include them.
  std::uint64_t hidden = 0;
  /// The step of the last point. It is empty unless the series is ordered by step.
  std::optional<std::int64_t> last_step{};
  /// The last value is in `last` if it is a number, and in `last_text` if it is text.
  std::optional<double> last{};
  std::optional<std::string> last_text{};
  /// The extremes are NaN only if all of the series' numbers are, and empty if it has none.
  std::optional<double> minimum{};
  std::optional<double> maximum{};
};

/// One process that logged to the experiment.
struct AttemptSummary {
  std::uint64_t number = 0;
  std::string id{};
  /// The number of the attempt's launch, from 1.
  std::uint64_t launch = 0;
  Role role = Role::training;
  int rank = 0;
  State state = State::running;
  std::string error{};
  std::string host{};
  std::string slurm_job{};
  std::string source{};
  std::int64_t started_ms = 0;
  std::int64_t last_seen_ms = 0;
  /// The range of all steps that the attempt logged, hidden or not.
  std::optional<std::int64_t> first_step{};
  std::optional<std::int64_t> last_step{};
  std::uint64_t dropped_points = 0;
};

/// A parameter's dotted name and current value. The value stays JSON text, because a listing parses
/// only the few that it shows.
struct Parameter {
  std::string name;
  std::string json;
};

/// An alert that the run itself has raised.
struct UserAlert {
  /// The attempt's id and the record's number, which no other alert has.
  std::string record;
  std::string title;
  std::string text;
  std::int64_t time_ms = 0;
};

struct Summary {
  /// The experiment's folder. The index does not cache this.
  Path folder{};
  std::string key{};
  std::string name{};
  std::string project{};
  std::string workspace{};
  State state = State::running;
  std::string error{};
  Health health{};
  std::vector<UserAlert> alerts{};
  /// The body of each `artifact` event, for artifact_catalog.hpp.
  std::vector<std::string> artifacts{};
  std::vector<std::string> tags{};
  std::string note{};
  bool is_archived = false;
  std::int64_t created_ms = 0;
  std::int64_t last_seen_ms = 0;
  /// The parameters are sorted by name.
  std::vector<Parameter> params{};
  /// The metrics are in the order of `History::series`, so a metric's lowest rank comes first.
  std::vector<MetricSummary> metrics{};
  /// Those that only hold an edit or a record of `gc` are left out.
  std::vector<AttemptSummary> attempts{};
  /// A message for each part that was found damaged or missing.
  std::vector<std::string> problems{};
  /// Bytes that only their `Annotator` (index.hpp) can read. `summarize` leaves them empty.
  std::string annotation{};
};

/// How much of the series `summarize` reads.
enum class ScanDepth : std::uint8_t {
  /// Reads no chunk. Each metric has only its key, name and ordering.
  names,
  /// Uses the extremes that are stored beside the chunks, and decodes little more than the last
  /// one. The statistics are exact, but damage inside the other chunks goes unnoticed.
  chunks,
  /// Decodes every point.
  points,
};

/// Summarizes an open experiment, taking the name, tags and parameters from `metadata`. Damage does
/// not throw, but is listed in `Summary::problems`.
Summary summarize(Experiment& experiment, const Metadata& metadata, ScanDepth depth);

/// Returns the last value as `--json` gives it: a number, text, or null if there is no point.
Json last_value_of(const SeriesStatistics& statistics, const History& history);

/// Strips the cluster's name from a stored Slurm job, which leaves the number that `squeue` takes.
std::string job_number(const std::string& slurm_job);

/// Returns the summary in the form of `show --json`, without the annotation.
Json to_json(const Summary& summary);

}  // namespace waypost::store
