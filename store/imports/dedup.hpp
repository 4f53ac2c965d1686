#pragma once

#include <string>
#include <vector>

#include "store/imports/restarts.hpp"
#include "store/imports/source/location.hpp"
#include "store/imports/source/source_log.hpp"
#include "store/read/experiment.hpp"

// Whether a log has been imported before, perhaps when it was shorter or longer.
namespace waypost::store::imports {

/// What one reading of a whole log shows.
struct LogDigest {
  explicit LogDigest(const SourceLog& log);

  /// A log that has grown keeps it, and the runs of a sweep may share it. Empty for an empty log.
  std::string opening;
  /// Of its points and parameters.
  std::string whole;
  std::uint64_t rows = 0;
  bool is_unended = false;
  std::optional<std::int64_t> start_ms;
  Json params = Json::object();
  std::optional<std::int64_t> purged_from;
  Diagnostics diagnostics;
  RestartFinder steps;
};

/// The body of an `import` event: which rows of which log its attempt holds.
struct ImportedRange {
  [[nodiscard]] Json to_json() const;

  std::string opening;
  std::string whole;
  Location location;
  std::uint64_t first_row = 0;
  /// Up to here, the log had been read.
  std::uint64_t end_row = 0;
  bool is_unended = false;
  /// Of the row `first_row`. It is the one after the event's own.
  std::uint64_t first_record = 0;
  std::size_t attempt = 0;
};

/// Those of logs with that opening, in the order of their rows.
std::vector<ImportedRange> shares_in(const Experiment& experiment, const std::string& opening);

/// How many of the log's rows the shares hold, if one of the two begins the other.
std::optional<std::uint64_t> rows_held(const SourceLog& log, const LogDigest& digest,
                                       Experiment& experiment,
                                       const std::vector<ImportedRange>& shares);

}  // namespace waypost::store::imports
