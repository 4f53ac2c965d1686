// The values of parameters and of other facts about a run. `Value` converts implicitly from C++'s
// own types, so that a caller needs no JSON library:
//
//   run.log_params({{"lr", 3e-4}, {"layers", waypost::Value::list({64, 64})}});
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <waypost/error.hpp>

namespace waypost {

/// Null, a boolean, a number, text, or a list or map of values. A value owns a copy of what it was
/// made from. NaN and the infinities become the texts "NaN", "Infinity" and "-Infinity", and bytes
/// that are not UTF-8 become U+FFFD.
class WAYPOST_API Value {
 public:
  using Map = std::vector<std::pair<std::string, Value>>;

  Value() = default;
  Value(std::nullptr_t) {}
  Value(bool flag) : json_(flag ? "true" : "false") {}
  template <std::integral Integer>
  Value(Integer number) : json_(std::to_string(number)) {}
  /// Keeps the shortest decimal that reads back as `number`, so `0.1F` is stored as 0.1.
  Value(float number);
  Value(double number);
  /// Takes text. This is a template so that `{"layers", 4}` is never read as a string of the first
  /// four characters of "layers".
  template <std::convertible_to<std::string_view> Text>
  Value(const Text& text) : json_(json_of_text(text)) {}

  static Value list(const std::vector<Value>& items);
  static Value map(const Map& entries);
  /// Parses JSON. Throws `invalid` for bad syntax, or for nesting deeper than 64 levels.
  static Value from_json(std::string_view text);

  /// Returns the value as compact JSON.
  [[nodiscard]] const std::string& json() const { return json_; }

 private:
  static std::string json_of_text(std::string_view text);

  std::string json_ = "null";
};

}  // namespace waypost
