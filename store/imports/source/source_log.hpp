// The interface between a file format and the importer. A `SourceLog` presents another tracker's
// file as a sequence of logging calls, which can be replayed into a `LogSink` any number of times.
// The code in formats/ makes one for each file that it recognizes, and the importer sees nothing
// else of the file. store/imports/importer.hpp describes the whole flow, and
// formats/format_detection.hpp says how to add a format.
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
#include "store/base/text.hpp"

namespace waypost::store::imports {

/// One logging call: some metrics at one step. Its views are valid only while the sink handles it.
struct Row {
  /// Unix time in milliseconds, if the file gives one.
  std::optional<std::int64_t> time_ms{};
  Position position{};
  /// There is always at least one.
  std::span<const Metric> metrics{};
  /// The row's line has no line end, so its writer may have been in the middle of a number.
  bool is_unterminated = false;
  /// The date is written like 01/02/2024, so rows that are appended later may change its meaning.
  bool is_time_ambiguous = false;
  /// A number that rises with the epoch, the episode or the attempt. Steps may start again where it
  /// rises, without beginning another training.
  double outer_count = 0;
};

/// A sink or a callback throws this to stop reading a file early. `until_stopped` catches it.
struct StopReplay : std::exception {};

/// Calls `read`, and returns normally if that throws `StopReplay`.
template <typename Read>
void until_stopped(const Read& read) {
  try {
    read();
  } catch (const StopReplay&) {
    return;
  }
}

/// Returns an `invalid` error whose message is the parts, joined as by `concat`.
template <typename... Parts>
Error invalid_input(const Parts&... parts) {
  return Error(ErrorKind::invalid, concat(parts...));
}

/// Receives the logging calls of a replay, in the order of the file.
class LogSink {
 public:
  virtual ~LogSink() = default;
  virtual void add_row(const Row& row) = 0;
  /// Receives an object of parameters. A later value replaces an earlier one of the same name.
  virtual void add_params(const Json& /*map*/) {}
  /// Reports that the run resumed, and that the points of earlier files from this step on are void.
  virtual void purge_from(std::int64_t /*step*/) {}
};

/// What a replay has to tell the user. Each message names the file.
struct Diagnostics {
  template <typename... Parts>
  void warn(const Path& file, const Parts&... parts) {
    warnings.push_back(concat(file, ": ", parts...));
  }

  /// Content that was left out or may surprise, such as text columns or a torn last line.
  std::vector<std::string> warnings{};
  /// Damage that was skipped. The rest is imported, but the command exits with 1.
  std::vector<std::string> problems{};
};

/// A file that a format has recognized. Making one reads only the start of the file.
struct SourceLog {
  Path file;
  /// The format's name, such as "CSV", in static storage. It is stored as the attempt's `source`
  /// and is hashed into the experiment's key, so it must never change.
  std::string_view format;
  /// Reads the file again, and makes its calls on the sink. The same file must always make the same
  /// calls, and a file that has grown must begin with them, because that is how an earlier import
  /// is recognized. Throws `invalid`, naming the line and the cure, if the file could be misread.
  std::function<Diagnostics(LogSink&)> replay;
  /// Optional. Returns a hash of the file's first bytes, for a format in which those differ between
  /// any two runs. Without it, the importer hashes the first row.
  std::function<std::string()> prefix_hash{};
  /// Returns the file as format version 1 of the store read it. `recognize` sets this for text
  /// files, and the function throws what `recognize` throws.
  std::function<std::optional<SourceLog>()> in_version_1{};
};

/// Replays the log, and calls `use(row)` for each row until that throws `StopReplay`.
template <typename Use>
void replay_each_row(const SourceLog& log, const Use& use) {
  struct RowSink : LogSink {
    void add_row(const Row& row) override { (*on_row)(row); }
    const Use* on_row = nullptr;
  } sink;
  sink.on_row = &use;
  until_stopped([&] { log.replay(sink); });
}

/// How to read a date such as 01/02/2024.
enum class DateOrder : std::uint8_t { unknown, day_first, month_first };

/// Answers to what the names of a table's columns leave open. They come from the user's options or
/// from a `ColumnSurvey`.
struct TableHints {
  /// The step's column, "index" for pandas' row numbers, or "none". If empty, the names decide.
  std::string step_column{};
  /// '.' or ','. If empty, the file's numbers decide.
  std::optional<char> decimal_mark{};
  DateOrder date_order = DateOrder::unknown;
  /// The column `rank` holds a measurement, such as the rank of a matrix, and not a process.
  bool is_rank_a_metric = false;
  /// Reads columns as format version 1 did. An import is recognized by its points, so an import by
  /// that version is recognized only if its file is read in the same way again.
  bool is_version_1 = false;
};

/// Whether the user named the file, or a search of a folder found it. A format accepts a found file
/// only if it is plainly a log, so that datasets and configs are skipped.
enum class DiscoveredBy : std::uint8_t { by_name, by_folder };

}  // namespace waypost::store::imports
