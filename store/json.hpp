#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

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

}  // namespace waypost::store
