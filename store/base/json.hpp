#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "store/base/range_set.hpp"

/// The library would cast any number to an integer, which is undefined for one that does not fit.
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

/// For JSON that Waypost wrote, which wraps users' values in a few levels of its own.
Json parse_stored_json(std::string_view text);

/// Compact. Bytes that are not UTF-8 become U+FFFD.
std::string dump(const Json& value);

/// `text` as a JSON string, or `null` if it is empty.
std::string json_string_or_null(std::string_view text);

/// A JSON number, or one of the strings "NaN", "Infinity" and "-Infinity".
std::string json_number(double value);

/// The same as a value.
Json number_or_word(double value);
Json text_or_null(const std::string& text);

template <typename Value>
Json value_or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

/// Empty if the field is absent or null.
template <typename Value>
std::optional<Value> optional_field(const Json& object, const char* name) {
  const auto field = object.find(name);
  if (field == object.end() || field->is_null()) return std::nullopt;
  return field->get<Value>();
}

/// A list of `[first, last]`.
Json to_json(const RangeSet& numbers);
/// Throws `damaged` for a range that runs backwards.
RangeSet ranges_from_json(const Json& list);

}  // namespace waypost::store
