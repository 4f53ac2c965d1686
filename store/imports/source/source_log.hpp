#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <waypost/types.hpp>

#include "store/base/files.hpp"
#include "store/base/json.hpp"

// Another tracker's file, as a sequence of logging calls that can be replayed.
namespace waypost::store::imports {

struct Row {
  std::optional<std::int64_t> time_ms{};
  Position position{};
  /// Never empty.
  std::span<const Metric> metrics{};
  /// Its line has no end, so its writer may have been in the middle of a number.
  bool is_unended = false;
  /// Its date is spelled like 01/02/2024, so that rows which are added later may decide its time.
  bool is_time_unsure = false;
  /// It rises with the epoch, the episode or the attempt. Steps may start again where it does.
  double outer_count = 0;
};

/// Thrown to end a replay or a reading early.
struct StopReplay : std::exception {};

class LogSink {
 public:
  virtual ~LogSink() = default;
  virtual void add_row(const Row& row) = 0;
  virtual void add_params(const Json& /*map*/) {}
  /// The run has resumed, and what earlier files have from this step on no longer counts.
  virtual void purge_from(std::int64_t /*step*/) {}
};

struct Diagnostics {
  /// What the file has that is no metric, or that a killed writer left unfinished.
  std::vector<std::string> warnings{};
  /// Damage, past which the rest was read.
  std::vector<std::string> problems{};
};

enum class Format : std::uint8_t { event_file, trainer_state, torchtune, json_rows, table };

struct SourceLog {
  Path file;
  Format format;
  /// The same file always makes the same calls, and one that has grown begins with them. Throws
  /// `invalid`, naming the line and the cure, for a file that cannot be read as it was meant.
  std::function<Diagnostics(LogSink&)> replay;
  /// For a format whose first bytes tell one run from every other: their hash.
  std::function<std::string()> mark{};
  /// The same file as format version 1 read it, where that may differ. It throws like `recognize`.
  std::function<std::optional<SourceLog>()> in_version_1{};
};

/// There are no findings if the sink has had enough before the end.
inline Diagnostics replay_until_enough(const SourceLog& log, LogSink& sink) {
  try {
    return log.replay(sink);
  } catch (const StopReplay&) {
    return {};
  }
}

enum class DateOrder : std::uint8_t { unknown, day_first, month_first };

/// What the names of a table's columns leave open. The user or a `ColumnSurvey` settles it.
struct TableHints {
  /// "none" for a table without one.
  std::string step_column{};
  /// '.' or ','.
  std::optional<char> decimal_mark{};
  DateOrder date_order = DateOrder::unknown;
  /// The column `rank` holds a measurement, such as the rank of a matrix, and not a process.
  bool is_rank_a_metric = false;
  /// Gives columns the meanings that they had in format version 1. An import is recognised by its
  /// points, so one of that version is recognised only by reading its file in the same way.
  bool is_version_1 = false;
};

/// A file that was merely found in a folder counts only if it is plainly a log.
enum class DiscoveredBy : std::uint8_t { by_name, by_folder };

}  // namespace waypost::store::imports
