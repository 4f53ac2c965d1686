// Puts experiments into groups by their parameters, and gives each group's mean and deviation of
// some columns. `table`, `plot`, the viewer and Python all get their groups here.
// docs/reference/groups.md has the rules for users.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/index/store.hpp"
#include "tools/query/compare/statistics.hpp"
#include "tools/query/field.hpp"

namespace waypost::query {

/// Stands among the names to group by for every parameter that differs, except the seed.
inline constexpr std::string_view all_but_seed = "all-but-seed";

struct ComparisonRequest {
  /// If there are none, every experiment that is not archived is taken.
  std::vector<std::string> keys{};
  /// Names as `Field` takes them, or `all_but_seed`. With none, each experiment is a group.
  std::vector<std::string> group_by{};
  std::vector<std::string> columns{};
  /// One of the names above. The default is the first column if it says which way is better, and
  /// otherwise the values that the groups are made by.
  std::string sort{};
};

struct Group {
  struct Cell {
    /// How many of the group's experiments have the column.
    std::size_t count = 0;
    std::optional<MeanAndDeviation> figures{};
  };

  /// One for each of `Comparison::group_by`.
  std::vector<FieldValue> values{};
  /// A name for a legend, such as "lr=0.1, optimizer=adam".
  std::string label{};
  /// Oldest first.
  std::vector<std::string> keys{};
  /// How many experiments have diverged, and how many of the others have not finished.
  std::size_t diverged = 0;
  std::size_t unfinished = 0;
  /// One for each of `Comparison::columns`.
  std::vector<Cell> cells{};
};

struct Comparison {
  /// `all_but_seed` is spelt out here. If each experiment is a group, this is "experiment".
  std::vector<std::string> group_by;
  std::vector<std::string> columns;
  /// Those with a diverged experiment come last, in any order that is asked for.
  std::vector<Group> groups;
  /// What was damaged or could not be read, and so may be missing from the figures.
  std::vector<std::string> problems;
};

/// Throws `not_found` for a name that none of the experiments has, and `invalid` for one that is
/// ambiguous, or for a column that holds text.
Comparison compare(const store::Store& store, const ComparisonRequest& request);

/// Returns a value of a group as text, with all its digits. An absent one is "-".
std::string text_of(const FieldValue& value);

/// Returns the object of a group's values by their names.
Json values_json(const Comparison& comparison, const Group& group);

/// Returns the form of `table --format json`.
Json to_json(const Comparison& comparison);

}  // namespace waypost::query
