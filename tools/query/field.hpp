// What the names after `ls --columns`, `--sort`, `--param` and `--metric` mean. A `Field` is a
// built-in column, a parameter or a statistic of a metric, and a `Condition` compares one with a
// value. To add a built-in column, see ls_columns.hpp.
//
// The viewer's page filters with the same rules, in tools/ui/assets/fields.js.
// tests/tools/viewing/test_readers.py runs one table of cases through both.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "tools/query/ls_columns.hpp"

namespace waypost::query {

/// One name, and what it means among the experiments that are compared. Call `consider` with each
/// experiment, then `require`, and use `of` for the values.
class Field {
 public:
  enum class Kind : std::uint8_t { any, builtin, param, last, min, max };

  /// `text` is a built-in column, alone or after `run:`, or a name after `param:`, `last:`, `min:`,
  /// `max:` or `best:`. Any other name is of the kind `bare`, where `any` means the parameter if
  /// that is a number, else the metric, else the parameter. Throws `invalid` for an empty name, an
  /// unknown `run:` column, or `best:` before a name that does not say which way is better.
  ///
  /// `NAME@best:OTHER`, and the same with `min:` or `max:`, is a metric at the first step where
  /// another had that value. For this, `of` opens the experiment.
  explicit Field(std::string text, Kind bare = Kind::any);

  /// Returns the field as it was typed.
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] Kind kind() const { return kind_; }

  /// Returns the name of the built-in column that it means, or an empty one.
  [[nodiscard]] std::string_view column_name() const {
    return builtin_ != nullptr && source_ == Source::none ? builtin_->name : "";
  }

  /// Takes note of an experiment, since a field means one thing in all that are compared. Returns
  /// true if that changes its meaning, so that earlier results of `of` must be discarded.
  bool consider(const store::Summary& summary);
  /// Returns whether any experiment that was considered has the field.
  [[nodiscard]] bool is_known() const;
  /// Throws `not_found` with a suggestion if the field is unknown, and `invalid` if it is
  /// ambiguous.
  void require() const;
  /// Returns the value for an experiment that was considered. A metric is that of its lowest rank.
  [[nodiscard]] FieldValue of(const store::Summary& summary) const;
  /// Whether the field is of a metric that `has_blown_up`, whatever the field's own value is.
  [[nodiscard]] bool has_diverged(const store::Summary& summary) const;
  /// Returns which values rank first, if the prefix or the name says so.
  [[nodiscard]] std::optional<store::Better> better() const;

 private:
  /// Where the values come from. For the kind `any`, a later source overrides an earlier one.
  enum class Source : std::uint8_t { none, text_parameter, metric, parameter };

  [[nodiscard]] FieldValue parameter_of(const store::Summary& summary) const;
  [[nodiscard]] FieldValue metric_of(const store::Summary& summary) const;
  [[nodiscard]] FieldValue at_extreme_of_other(const store::Summary& summary,
                                               const store::SeriesKey& key) const;

  std::string text_;
  std::string name_;
  Kind kind_;
  const BuiltinColumn* builtin_ = nullptr;
  Source source_ = Source::none;
  store::SeriesLookup metric_{""};
  /// The field after the `@`, if there is one. A vector lets the class hold its own type.
  std::vector<Field> other_;
  /// The names of the parameters that were seen while the field was unknown, for the suggestion.
  std::set<std::string> parameters_;
};

/// A test of one field, such as `lr<0.01`, `optimizer=adam*` or `state=dead,failed`. A name alone
/// tests that the field has a value. `tag=NAME` tests that one of the tags fits.
class Condition {
 public:
  /// Throws `invalid` as `Field` does, if `<` or `>` is not followed by a number, and for a state
  /// that there is not.
  Condition(std::string_view text, Field::Kind bare);

  [[nodiscard]] const Field& field() const { return field_; }
  Field& field() { return field_; }
  /// The field must have considered the experiment. An absent value meets no condition, not even
  /// `!=`. A time is compared in Unix milliseconds, and a duration in seconds.
  [[nodiscard]] bool holds_for(const store::Summary& summary) const;

 private:
  /// Whether the value equals or fits the operand, or one of its alternatives.
  [[nodiscard]] bool is_among_operands(const FieldValue& value) const;

  Field field_;
  std::string relation_;
  std::string operand_;
  std::optional<double> number_;
};

/// Whether a series has ended at a value that is not finite or, if lower is better for its name,
/// far above its lowest: a hundred times and at its worst, or a thousand times and above 1,000.
bool has_blown_up(std::string_view name, double last, double lowest, double highest);

/// Returns a value as a number. A time is in Unix milliseconds, and a duration in seconds.
std::optional<double> amount_of(const FieldValue& value);

/// Returns whether `text` equals `pattern`, or fits it with the shell's wildcards `*` and `?`.
bool matches_pattern(const std::string& pattern, const std::string& text);

}  // namespace waypost::query
