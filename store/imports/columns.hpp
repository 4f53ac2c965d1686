#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "store/imports/log.hpp"

namespace waypost::store::imports {

enum class Meaning : std::uint8_t {
  metric,
  step,
  epoch,
  /// Or a metric, where its number is too small for a date.
  time,
  context,
  /// Of several in one table, which is refused.
  run,
  /// These four are of a table with a point in each row.
  name,
  value,
  rank,
  hidden,
  ignored,
};

/// What each column of a table, or each field of an object, is for. It goes by their names.
class Columns {
 public:
  Columns(std::vector<std::string> names, const TableHints& hints);

  [[nodiscard]] std::size_t size() const { return names_.size(); }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] Meaning meaning(std::size_t index) const { return meanings_[index]; }
  [[nodiscard]] std::optional<std::size_t> find(Meaning meaning) const;
  /// The column that puts the rows in order: the step, else the epoch, else the time.
  [[nodiscard]] std::optional<std::size_t> axis() const;
  /// The user has said that there is no step.
  [[nodiscard]] bool is_stepless() const { return is_stepless_; }

 private:
  /// Gives the meaning to the column with the earliest of these names, if it has none yet.
  void assign(Meaning meaning, std::initializer_list<std::string_view> words);

  std::vector<std::string> names_;
  /// The names in lower case, with `_` for a blank.
  std::vector<std::string> words_;
  std::vector<Meaning> meanings_;
  bool is_stepless_;
};

}  // namespace waypost::store::imports
