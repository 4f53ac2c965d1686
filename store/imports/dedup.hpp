// Compares a log's points with what earlier imports stored, so that no row is imported twice. Each
// import leaves an `ImportedRange` in its experiment. A `LogDigest` of the file finds those ranges
// again, even if the file has since grown. Whether a log with matching points is really the same
// run is decided in run_matcher.hpp.
//
// The hashes are stored, and experiments' keys are made of them, so they must never change.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "store/imports/restarts.hpp"
#include "store/imports/source/location.hpp"
#include "store/imports/source/source_log.hpp"
#include "store/read/experiment.hpp"

namespace waypost::store::imports {

/// A summary of one whole log. It takes memory for each series, and none for each row.
class LogDigest : private LogSink {
 public:
  /// Replays the log once, and throws what the replay throws.
  explicit LogDigest(const SourceLog& log);

  /// The hash of the log's start. It stays the same as the log grows, and the runs of a sweep may
  /// share it. It is empty if the log has neither rows nor parameters.
  std::string prefix_hash;
  /// The hash of all points and parameters. Times and the order of columns do not affect it.
  std::string full_hash;
  std::uint64_t rows = 0;
  /// Whether the last row's line had no end.
  bool is_unterminated = false;
  /// The time of the first row.
  std::optional<std::int64_t> start_ms;
  Json params = Json::object();
  /// The step of a purge that came before the first row.
  std::optional<std::int64_t> purged_from;
  Diagnostics diagnostics;
  RestartFinder steps;

 private:
  void add_row(const Row& row) override;
  void add_params(const Json& map) override { params.update(map); }
  void purge_from(std::int64_t step) override;

  std::uint64_t first_row_ = 0;
  std::uint64_t sum_ = 0;
};

/// The body of an `import` event, which says which rows of which log its attempt holds. Row `n` of
/// the range is one record, so rows and records map to each other by an offset.
struct ImportedRange {
  [[nodiscard]] Json to_json() const;

  std::string prefix_hash;
  std::string full_hash;
  Location location;
  std::uint64_t first_row = 0;
  /// The number of rows that the log had. The range stops before this row.
  std::uint64_t end_row = 0;
  bool is_unterminated = false;
  /// The record of row `first_row`, which directly follows the event. It and `attempt` are not in
  /// the body, and only `imported_ranges` sets them.
  std::uint64_t first_record = 0;
  std::size_t attempt = 0;
};

/// Returns the experiment's ranges that have this prefix hash, in the order of their rows.
std::vector<ImportedRange> imported_ranges(const Experiment& experiment,
                                           const std::string& prefix_hash);

/// Returns how many of the log's first rows the ranges already hold, or nothing if the two differ
/// in a row that both have. An unterminated last row may differ, and if it is the stored one it
/// does not count. `ranges` must not be empty. Unless the full hashes match, this replays the log.
std::optional<std::uint64_t> stored_row_count(const SourceLog& log, const LogDigest& digest,
                                              Experiment& experiment,
                                              const std::vector<ImportedRange>& ranges);

}  // namespace waypost::store::imports
