// Parses and writes JSON, over nlohmann's library. Use `parse_json` and `dump` in place of the
// library's own calls: they bound the nesting, so that hostile input cannot overflow the stack, and
// they cope with NaN and with bytes that are not UTF-8.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "store/base/range_set.hpp"

/// Makes reading an integer from any other number throw. The library would cast it, which is
/// undefined for one that does not fit.
template <std::integral Integer>
  requires(!std::same_as<Integer, bool>)
struct nlohmann::adl_serializer<Integer> {
  static void to_json(json& into, Integer number) { nlohmann::to_json(into, number); }
  static void from_json(const json& from, Integer& number) {
    if (!from.is_number_integer())
      throw json::type_error::create(302, "a whole number is needed", &from);
    nlohmann::from_json(from, number);
  }
};

namespace waypost::store {

using Json = nlohmann::json;

/// Throws `invalid` for bad syntax, and for nesting past `nesting_max` plus `extra_levels`.
/// The bare words `NaN`, `Infinity` and `-Infinity`, which Python writes, are read as strings.
Json parse_json(std::string_view text, std::size_t extra_levels = 0);

/// Parses JSON that Waypost wrote, which wraps users' values in a few levels of its own.
Json parse_stored_json(std::string_view text);

/// Returns compact JSON with sorted keys. Bytes that are not UTF-8 become U+FFFD.
std::string dump(const Json& value);

/// Returns the JSON text of a string, or `null` if the string is empty.
std::string json_string_or_null(std::string_view text);

/// Returns the JSON text of a number. JSON has no NaN or infinity, so those become the strings
/// "NaN", "Infinity" and "-Infinity".
std::string json_number(double value);

/// Does the same as `json_number`, but returns a value and not its text.
Json number_or_word(double value);
/// Returns null for empty text.
Json text_or_null(const std::string& text);

template <typename Value>
Json value_or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

/// Returns nothing if the field is absent or null. Throws `Json::exception` if it has another type.
template <typename Value>
std::optional<Value> optional_field(const Json& object, const char* name) {
  const auto field = object.find(name);
  if (field == object.end() || field->is_null()) return std::nullopt;
  return field->get<Value>();
}

/// Returns a list of `[first, last]` pairs.
Json to_json(const RangeSet& numbers);
/// Is the inverse of `to_json`. Throws `damaged` for a range that runs backwards.
RangeSet ranges_from_json(const Json& list);

}  // namespace waypost::store

namespace waypost {
using store::Json;  // All modules use it too often to qualify it.
}
