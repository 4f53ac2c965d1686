// Turns rows of named entries into logging calls, by the roles that columns.hpp gives their names.
// A tabular format only has to cut its file into entries and call `replay_rows`. `waypost log` uses
// `RowMaker` directly, so a name means the same there as in an imported file.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/imports/rows/columns.hpp"
#include "store/imports/rows/run_guard.hpp"

namespace waypost::store::imports {

/// Makes one logging call of each row that has a metric. The sink must outlive the maker.
class RowMaker : public EntrySink {
 public:
  /// Reads a file, of which nothing is imported if one row is wrong.
  RowMaker(LogSink& sink, const TableHints& hints)
      : sink_(&sink), hints_(hints), columns_({}, hints) {}

  /// Reads a stream, whose rows are logged as they arrive, so that a wrong value costs only itself.
  /// `defaults` supply the step, epoch and context of a row that lacks them.
  RowMaker(LogSink& sink, const TableHints& hints, const Position& defaults)
      : sink_(&sink), hints_(hints), columns_({}, hints), defaults_(defaults), is_stream_(true) {}

  /// Throws `invalid` for a bad step or name, and for a row of another run. In a file it also
  /// throws for text in a column of numbers, because a mistyped number must not pass for a missing
  /// value. In a stream it throws for any text that it left out, after logging the rest of the row.
  void add(const std::vector<std::string>& names, std::span<const Entry> entries,
           bool is_unterminated) override;

  /// Returns the warnings about a file's rows so far, such as the columns that were left out.
  [[nodiscard]] Diagnostics diagnostics(const Path& file) const;

 private:
  /// What a metric's column has held so far: any number, and the first text that was not one.
  struct Seen {
    bool has_number = false;
    std::string text;
  };

  void add_metric(std::string_view name, const Entry& entry);
  void add_named_value(std::span<const Entry> entries);
  void add_params(std::span<const Entry> entries);
  /// Puts an entry into the row's position or among its metrics, as its column's role says.
  void place(Row& row, std::size_t index, const Entry& entry);
  /// Sets the row's time from the first time column that holds one.
  void place_in_time(Row& row, std::span<const Entry> entries);
  [[nodiscard]] std::optional<std::int64_t> time_of(std::size_t index, const Entry& entry) const;
  /// Uses the epoch as the step, in a table that has no step column.
  void count_epochs(Row& row);
  [[nodiscard]] std::int64_t rank_of(std::span<const Entry> entries) const;

  LogSink* sink_;
  TableHints hints_;
  Columns columns_;
  Position defaults_{};
  bool is_stream_ = false;
  RunGuard guard_;
  /// By metric name. The names in `metrics_` point into these keys.
  std::map<std::string, Seen, std::less<>> seen_;
  /// Whether the epoch stands in for the step, as in Keras' logs. The first row decides.
  std::optional<bool> counts_epochs_;
  /// The last text of each field that holds parameters, by the field's name.
  std::map<std::string, std::string> params_;
  /// Warnings by topic, so that each is given once.
  std::map<std::string, std::string> notices_;

  // The state of the current row.
  std::vector<Metric> metrics_;
  std::int64_t rank_ = 0;
  std::string left_out_;
};

/// Replays a tabular file. `read` must give all of the file's rows to the sink that it is called
/// with. It is called twice: for a `ColumnSurvey`, which may stop it early, and for a `RowMaker`.
Diagnostics replay_rows(const Path& file, const TableHints& hints, LogSink& sink,
                        const std::function<void(EntrySink&)>& read);

/// Calls `read`. If that throws `invalid`, throws it again with `position` before the message.
template <typename Read, typename... Parts>
void locating_errors(const Read& read, const Parts&... position) {
  try {
    read();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid) throw;
    throw invalid_input(position..., ": ", error.what());
  }
}

/// Like `locating_errors`, with the position `FILE:LINE`.
template <typename Read>
void at_line(const Path& file, std::uint64_t line, const Read& read) {
  locating_errors(read, file, ":", line);
}

}  // namespace waypost::store::imports
