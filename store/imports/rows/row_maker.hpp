#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/imports/rows/columns.hpp"
#include "store/imports/rows/run_guard.hpp"

namespace waypost::store::imports {

/// Turns rows of entries into logging calls, for `import` and for `log`.
class RowMaker : public EntrySink {
 public:
  /// For a file, which is refused whole if one row is wrong.
  RowMaker(LogSink& sink, const TableHints& hints)
      : sink_(&sink), hints_(hints), columns_({}, hints) {}

  /// For rows that are logged as they arrive, so that a wrong value costs only itself. A row keeps
  /// those parts of `defaults` that it does not give.
  RowMaker(LogSink& sink, const TableHints& hints, const Position& defaults)
      : sink_(&sink), hints_(hints), columns_({}, hints), defaults_(defaults), is_stream_(true) {}

  /// Throws `invalid` for a bad step or name, for a row of another run, and for text in a file's
  /// column of numbers: a wrong number must not pass for a gap. In a stream it throws for any text
  /// that it has left out, after it has given the rest of the row.
  void add(const std::vector<std::string>& names, std::span<const Entry> entries,
           bool is_unended) override;

  /// Of what was left out of a file, and of what the user may not expect.
  [[nodiscard]] std::vector<std::string> warnings(const Path& file) const;

 private:
  struct Seen {
    bool has_number = false;
    std::string text;
  };

  void add_metric(std::string_view name, const Entry& entry);
  void add_named_value(std::span<const Entry> entries);
  void add_params(std::span<const Entry> entries);
  void place(Row& row, std::size_t index, const Entry& entry);
  void place_in_time(Row& row, std::span<const Entry> entries);
  [[nodiscard]] std::optional<std::int64_t> time_of(std::size_t index, const Entry& entry) const;
  void count_epochs(Row& row);
  [[nodiscard]] std::int64_t rank_of(std::span<const Entry> entries) const;

  LogSink* sink_;
  TableHints hints_;
  Columns columns_;
  Position defaults_{};
  bool is_stream_ = false;
  RunGuard guard_;
  /// Its keys are what the metrics' names point to.
  std::map<std::string, Seen, std::less<>> seen_;
  /// Decided by the first row: Keras, for one, counts only epochs.
  std::optional<bool> counts_epochs_;
  /// The last text of each field of parameters.
  std::map<std::string, std::string> params_;
  /// Each is said once.
  std::map<std::string, std::string> remarks_;

  // These are of the current row.
  std::vector<Metric> metrics_;
  std::int64_t rank_ = 0;
  std::string left_out_;
};

/// Replays a file whose rows `read` gives. It calls `read` twice, first for a `ColumnSurvey`.
Diagnostics replay_rows(const Path& file, const TableHints& hints, LogSink& sink,
                        const std::function<void(EntrySink&)>& read);

/// Runs `read`, and puts the file and the line before what it finds invalid.
template <typename Read>
void at_line(const Path& file, std::uint64_t line, const Read& read) {
  try {
    read();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid) throw;
    throw Error(ErrorKind::invalid,
                file.native() + ":" + std::to_string(line) + ": " + error.what());
  }
}

}  // namespace waypost::store::imports
