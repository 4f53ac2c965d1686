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

/// A parameter's value: null, a boolean, a number, text, or a list or map of values.
/// NaN and the infinities become the text "NaN", "Infinity" and "-Infinity".
class WAYPOST_API Value {
 public:
  using Map = std::vector<std::pair<std::string, Value>>;

  Value() = default;
  Value(std::nullptr_t) {}
  Value(bool flag) : json_(flag ? "true" : "false") {}
  template <std::integral Integer>
  Value(Integer number) : json_(std::to_string(number)) {}
  Value(float number);
  Value(double number);
  /// A template, so that `{"layers", 4}` is never taken for the first four letters of a text.
  template <std::convertible_to<std::string_view> Text>
  Value(const Text& text) : json_(json_of_text(text)) {}

  static Value list(const std::vector<Value>& items);
  static Value map(const Map& entries);
  /// Throws `invalid` for text that is not JSON, or is nested deeper than 64 levels.
  static Value from_json(std::string_view text);

  [[nodiscard]] const std::string& json() const { return json_; }

 private:
  static std::string json_of_text(std::string_view text);

  std::string json_ = "null";
};

}  // namespace waypost
