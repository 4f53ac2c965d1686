#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

enum class Meaning : std::uint8_t {
  metric,
  step,
  epoch,
  /// Or a metric, where its number is no date.
  time,
  context,
  /// Of several in one table, which is refused.
  run,
  rank,
  /// These four are of a table with a point in each row.
  name,
  value,
  hidden,
  attempt,
  ignored,
};

/// A cell of a table, or a field of an object. A gap has neither text nor a number.
struct Entry {
  std::string_view text{};
  std::optional<double> number{};
  /// Of a field such as `config`: the object of parameters that it holds.
  const Json* params = nullptr;
};

/// Empty unless it is a whole number that a double holds exactly.
std::optional<std::int64_t> whole_of(std::optional<double> number);

/// Takes rows whose columns have names but no meanings yet.
class EntrySink {
 public:
  virtual ~EntrySink() = default;
  /// There is an entry for each name. `is_unended` is as in `Row`.
  virtual void add(const std::vector<std::string>& names, std::span<const Entry> entries,
                   bool is_unended) = 0;
};

/// What each column of a table, or each field of an object, is for. It goes by their names.
class Columns {
 public:
  Columns(std::vector<std::string> names, const TableHints& hints);

  [[nodiscard]] std::size_t size() const { return names_.size(); }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// The name in lower case, with `_` for a blank.
  [[nodiscard]] const std::string& word(std::size_t index) const { return words_[index]; }
  [[nodiscard]] Meaning meaning(std::size_t index) const { return meanings_[index]; }
  [[nodiscard]] std::optional<std::size_t> find(Meaning meaning) const;
  [[nodiscard]] std::optional<std::size_t> find(std::string_view word) const;
  /// The columns that may hold the time, from the likeliest on.
  [[nodiscard]] const std::vector<std::size_t>& times() const { return times_; }
  /// The column that puts the rows in order: the step, else the epoch, else the time.
  [[nodiscard]] std::optional<std::size_t> axis() const;

 private:
  using Words = std::initializer_list<std::string_view>;

  /// Gives the meaning to the column with the earliest of these names that has none yet. It does
  /// nothing if a column has that meaning already, unless several may.
  void assign(Meaning meaning, Words words);
  void assign_step(const TableHints& hints);
  void assign_named_value();

  std::vector<std::string> names_;
  std::vector<std::string> words_;
  std::vector<Meaning> meanings_;
  std::vector<std::size_t> times_;
};

}  // namespace waypost::store::imports
