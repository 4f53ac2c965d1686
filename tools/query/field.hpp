#pragma once

#include <set>
#include <string>
#include <string_view>
#include <variant>

#include "store/index/summary.hpp"

// The columns that `ls` can show, filter and sort by.
namespace waypost::query {

struct Timestamp {
  std::int64_t ms = 0;
  auto operator<=>(const Timestamp&) const = default;
};

struct Seconds {
  std::int64_t count = 0;
  auto operator<=>(const Seconds&) const = default;
};

/// In the order in which they sort. The last is for an experiment that has no such thing.
using FieldValue = std::variant<double, Timestamp, Seconds, std::string, std::monostate>;

/// The names of the fields that every experiment has.
std::vector<std::string> builtin_fields();

class Field {
 public:
  enum class Kind : std::uint8_t { any, builtin, param, last, min, max };

  /// A built-in name, alone or after `run:`, or a name after `param:`, `last:`, `min:`, `max:` or
  /// `best:`. Any other is of the kind `bare`, where `any` is the parameter if that is a number,
  /// else the metric, else the parameter. Throws `invalid` for `best:` if the name does not say
  /// which way is better.
  explicit Field(std::string text, Kind bare = Kind::any);

  /// As it was typed.
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] Kind kind() const { return kind_; }

  /// Takes note of an experiment, since a field means one thing in all that are compared. Returns
  /// true if that changes its meaning, so that earlier results of `of` no longer hold.
  bool consider(const Summary& summary);
  /// Whether any experiment that was considered has it.
  [[nodiscard]] bool is_known() const;
  /// Throws `not_found` with a suggestion unless it is known, and `invalid` if it is ambiguous.
  void require() const;
  /// For an experiment that was considered. A metric is that of its lowest rank.
  [[nodiscard]] FieldValue of(const Summary& summary) const;

 private:
  /// For the kind `any`, from the weakest claim to the strongest.
  enum class Source : std::uint8_t { none, text_parameter, metric, parameter };

  [[nodiscard]] FieldValue parameter_of(const Summary& summary) const;
  [[nodiscard]] FieldValue metric_of(const Summary& summary) const;

  std::string text_;
  std::string name_;
  Kind kind_;
  FieldValue (*builtin_)(const Summary&) = nullptr;
  Source source_ = Source::none;
  store::SeriesLookup metric_{""};
  /// The parameters that were considered while the field was unknown.
  std::set<std::string> parameters_;
};

/// Such as `lr<0.01`, `optimizer=adam*`, or just a name, which must then be there.
class Condition {
 public:
  /// Throws `invalid`.
  Condition(std::string_view text, Field::Kind bare);

  [[nodiscard]] const Field& field() const { return field_; }
  Field& field() { return field_; }
  /// Never for a value that is absent.
  [[nodiscard]] bool holds_for(const FieldValue& value) const;

 private:
  Field field_;
  std::string relation_;
  std::string operand_;
  std::optional<double> number_;
};

/// With `*` and `?`, as in a shell. Text always matches itself.
bool matches_pattern(const std::string& pattern, const std::string& text);

}  // namespace waypost::query
