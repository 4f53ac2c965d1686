// Refuses a table that holds several runs side by side, whose rows would otherwise be mixed into
// one curve. `RowMaker` passes every row through it. Runs that merely follow each other in one file
// are split later, by store/imports/restarts.hpp.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "store/imports/rows/columns.hpp"

namespace waypost::store::imports {

/// A column tells runs apart if it is called `run` or the like. It also does if it stays the same
/// while the steps advance and changes where they repeat, as a seed, a fold or a model's name does.
class RunGuard {
 public:
  /// Throws `invalid` if the row differs from the first run in a column known to tell runs apart.
  void check_names(const Columns& columns, std::span<const Entry> entries);

  /// Looks for further columns that tell runs apart, and throws `invalid` if this row reveals one.
  /// `row` is the logging call that was made of the entries.
  void check_steps(const Columns& columns, std::span<const Entry> entries, const Row& row);

 private:
  /// What has been seen of one column within a `Track`.
  struct Values {
    /// The value in the first row, or in the last row at which the steps went back.
    std::string current;
    /// `has_stayed` and `has_varied` compare the value at a new step with `current`.
    bool has_stayed = false;
    bool has_varied = false;
    bool has_changed_at_first_step = false;
  };
  /// The rows that have the same context, metrics and filled columns. Steps are compared only
  /// within a track, since a training row and a validation row may share a step.
  struct Track {
    std::int64_t first_step = 0;
    std::int64_t last_step = 0;
    double outer_count = 0;
    std::vector<Values> columns;
  };

  /// Judges an entry in a row whose step has occurred before, and updates `values`.
  static bool tells_runs_apart(Values& values, const std::string& folded, const Entry& entry,
                               bool is_first_step);

  /// The first run's value in each column that tells runs apart, by the column's name.
  std::map<std::string, std::string, std::less<>> first_run_;
  std::unordered_map<std::uint64_t, Track> tracks_;
};

}  // namespace waypost::store::imports
