#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "store/read/series_names.hpp"
#include "store/read/series_order.hpp"
#include "tools/query/upload_status.hpp"

// What a list of experiments can show, filter and sort by.
namespace waypost::query {

/// Of the default view.
struct MetricSummary {
  store::SeriesKey key{};
  /// As in `NamedSeries`.
  std::string name{};
  store::Ordering ordering = store::Ordering::step;
  std::uint64_t count = 0;
  std::uint64_t hidden = 0;
  /// Of the last point in that order.
  std::optional<std::int64_t> last_step{};
  std::optional<double> last{};
  std::optional<std::string> last_text{};
  /// NaN only if all of its numbers are.
  std::optional<double> minimum{};
  std::optional<double> maximum{};
};

struct AttemptSummary {
  std::uint64_t number = 0;
  std::string id{};
  /// From 1.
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
  /// Of all that it logged, hidden or not.
  std::optional<std::int64_t> first_step{};
  std::optional<std::int64_t> last_step{};
  std::uint64_t dropped_points = 0;
};

struct Parameter {
  std::string name;
  std::string json;
};

struct Summary {
  std::string key{};
  std::string name{};
  std::string project{};
  std::string workspace{};
  State state = State::running;
  std::string error{};
  std::vector<std::string> tags{};
  std::int64_t created_ms = 0;
  std::int64_t last_seen_ms = 0;
  /// Sorted by name.
  std::vector<Parameter> params{};
  std::vector<MetricSummary> metrics{};
  std::vector<AttemptSummary> attempts{};
  UploadStatus delivery{};
  std::vector<std::string> problems{};
};

enum class ScanDepth : std::uint8_t {
  /// Goes by the extremes that are stored beside the chunks, and so meets no damage inside them.
  chunks,
  points,
};

Summary summarize(store::Experiment& experiment, ScanDepth depth, const Server& server);

/// The last value, which may be text, as `--json` gives it.
store::Json last_value_of(const store::SeriesStatistics& statistics, const store::History& history);

/// The number that Slurm's own commands take.
std::string job_number(const std::string& slurm_job);

/// An object of `ls --json`.
store::Json to_json(const Summary& summary);

}  // namespace waypost::query
