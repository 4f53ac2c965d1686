#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/imports/columns.hpp"

namespace waypost::store::imports {

/// A cell of a table, or a field of an object. A gap has neither text nor a number.
struct Entry {
  std::string_view text{};
  std::optional<double> number{};
};

/// Turns one file's rows of entries into logging calls.
class RowMaker {
 public:
  explicit RowMaker(LogSink& sink) : sink_(&sink) {}

  /// There is an entry for each column. Throws `invalid` for a bad step or name, and for text
  /// where another row has a number: a wrong number must not pass for a gap.
  void add(const Columns& columns, std::span<const Entry> entries, bool is_unended = false);

  /// Of what was left out, and of what the user may not expect.
  [[nodiscard]] std::vector<std::string> warnings(const Path& file) const;

 private:
  struct Seen {
    bool has_number = false;
    std::string text;
    /// By context.
    std::map<std::string, std::int64_t, std::less<>> last_steps;
  };

  void add_metric(std::string_view name, const Entry& entry);
  void place(Row& row, const Columns& columns, std::size_t index, const Entry& entry);
  void watch_steps(const Row& row);
  void add_named_value(const Columns& columns, std::span<const Entry> entries);

  LogSink* sink_;
  /// Its keys are what the metrics' names point to.
  std::map<std::string, Seen, std::less<>> seen_;
  std::vector<Metric> metrics_;
  /// Decided by the first row: Keras, for one, counts only epochs.
  std::optional<bool> counts_epochs_;
  std::string run_;
  /// Each is said once.
  std::map<std::string, std::string> remarks_;
};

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
