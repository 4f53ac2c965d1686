#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "store/imports/rows/columns.hpp"

namespace waypost::store::imports {

/// Keeps the rows of a second run out of the first one's curves. A column tells runs apart if it is
/// called `run` or the like, or if it stays the same while the steps go on and changes where they
/// come again, as a seed, a fold or a model's name does.
class RunGuard {
 public:
  /// Throws `invalid` unless the row has the first run's value in each column that tells runs
  /// apart.
  void check_names(const Columns& columns, std::span<const Entry> entries);

  /// Looks for more such columns, and throws `invalid` if the row shows one. `row` is what the
  /// entries have become.
  void check_steps(const Columns& columns, std::span<const Entry> entries, const Row& row);

 private:
  /// One column within a `Track`.
  struct Values {
    /// In the first row, or in the last one at which the steps went back.
    std::string current;
    bool has_stayed = false;
    bool has_varied = false;
    bool has_changed_at_first_step = false;
  };
  /// The rows that have the same context, metrics and filled columns.
  struct Track {
    std::int64_t first_step = 0;
    std::int64_t last_step = 0;
    double outer_count = 0;
    std::vector<Values> columns;
  };

  /// Notes the entry of a row whose step has come before.
  static bool tells_runs_apart(Values& values, const std::string& word, const Entry& entry,
                               bool is_first_step);

  /// The first run's value, by the name of the column.
  std::map<std::string, std::string, std::less<>> first_run_;
  std::unordered_map<std::uint64_t, Track> tracks_;
};

}  // namespace waypost::store::imports
