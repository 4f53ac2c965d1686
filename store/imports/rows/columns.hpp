// Decides from its name what each column of a table is for: the step, the time, a metric and so on.
// The folder rows/ holds what all tabular formats and `waypost log` share. A format hands named
// `Entry` values to an `EntrySink`, and row_maker.hpp turns them into logging calls.
//
// To accept another name for a role, add it to that role's list in columns.cpp, after the
// `is_version_1` test, and to the table in docs/reference/import-formats.md.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// The role of a column. Every column that has no other role is a metric.
enum class ColumnRole : std::uint8_t {
  metric,
  step,
  epoch,
  /// The row's time. A value that is not a date or a Unix time is a metric after all.
  time,
  context,
  /// The name of a run. A table that has more than one run is refused.
  run,
  rank,
  /// `name`, `value`, `hidden` and `attempt` belong to a table with one point in each row, such as
  /// `waypost export` writes.
  name,
  value,
  hidden,
  attempt,
  ignored,
};

/// A cell of a table, or a field of an object. A missing value has neither text nor a number. An
/// entry points into memory that the format owns.
struct Entry {
  std::string_view text{};
  std::optional<double> number{};
  /// For a field such as `config`, the object of parameters that it holds.
  const Json* params = nullptr;
};

/// Returns the number if it is an integer small enough for a double to hold exactly.
std::optional<std::int64_t> as_integer(std::optional<double> number);

/// Receives rows whose columns have names, but no roles yet.
class EntrySink {
 public:
  virtual ~EntrySink() = default;
  /// Takes one row, with an entry for each name. The names may differ from row to row.
  /// `is_unterminated` is as in `Row`.
  virtual void add(const std::vector<std::string>& names, std::span<const Entry> entries,
                   bool is_unterminated) = 0;
};

/// The names of a row's columns, and the role of each. Case and whitespace in a name do not matter.
class Columns {
 public:
  Columns(std::vector<std::string> names, const TableHints& hints);

  [[nodiscard]] std::size_t size() const { return names_.size(); }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// Returns the column's name in lower case, with `_` for each space.
  [[nodiscard]] const std::string& folded_name(std::size_t index) const { return folded_[index]; }
  [[nodiscard]] ColumnRole role(std::size_t index) const { return roles_[index]; }
  /// Each `find` returns the index of the first column with that role, or with that folded name.
  [[nodiscard]] std::optional<std::size_t> find(ColumnRole role) const;
  [[nodiscard]] std::optional<std::size_t> find(std::string_view folded) const;
  /// Returns the columns that may hold the time, the likeliest first.
  [[nodiscard]] const std::vector<std::size_t>& times() const { return times_; }
  /// Returns the column that orders the rows: the step, else the epoch, else the time.
  [[nodiscard]] std::optional<std::size_t> axis() const;

 private:
  using Names = std::initializer_list<std::string_view>;

  /// Gives the role to the first of the candidates that is present and is still a metric. Does
  /// nothing if a column has the role already, unless it is a role that several may have.
  void assign(ColumnRole role, Names candidates);
  void assign_step(const TableHints& hints);
  /// Assigns the roles of a table with one point in each row, if this is one.
  void assign_named_value();

  std::vector<std::string> names_;
  std::vector<std::string> folded_;
  std::vector<ColumnRole> roles_;
  std::vector<std::size_t> times_;
};

}  // namespace waypost::store::imports
