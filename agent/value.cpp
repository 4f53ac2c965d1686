// Implements the public `Value`, which holds JSON text so that its header needs no JSON library.
#include <array>
#include <charconv>
#include <cmath>

#include <waypost/value.hpp>

#include "store/base/json.hpp"
#include "store/base/text.hpp"

namespace waypost {
namespace {

/// Returns the double that has the float's shortest decimal form: 0.1 for 0.1F, and not
/// 0.10000000149011612.
double as_written(float number) {
  if (!std::isfinite(number)) return number;
  std::array<char, 32> digits{};
  const char* const end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
  return store::parse_number<double>({digits.data(), end}).value_or(number);
}

}  // namespace

Value::Value(float number) : Value(as_written(number)) {}

Value::Value(double number)
    : json_(std::isfinite(number) ? store::dump(number) : store::json_number(number)) {}

std::string Value::json_of_text(std::string_view text) { return store::dump(text); }

Value Value::list(const std::vector<Value>& items) {
  Value value;
  value.json_ = "[";
  for (const Value& item : items) value.json_ += (value.json_.size() > 1 ? "," : "") + item.json_;
  value.json_ += "]";
  return value;
}

Value Value::map(const Map& entries) {
  Value value;
  value.json_ = "{";
  for (const auto& [name, item] : entries) {
    value.json_ += concat(value.json_.size() > 1 ? "," : "", store::dump(name), ":", item.json_);
  }
  value.json_ += "}";
  return value;
}

Value Value::from_json(std::string_view text) {
  Value value;
  value.json_ = store::dump(store::parse_json(text));
  return value;
}

}  // namespace waypost
