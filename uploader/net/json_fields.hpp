// Reads fields out of JSON that is not trusted, such as a server's reply or an archive's message.
// These functions take any JSON and never throw: a field of the wrong type counts as absent.
#pragma once

#include <cmath>
#include <optional>
#include <string>

#include <waypost/error.hpp>

#include "store/base/json.hpp"
#include "store/base/text.hpp"

namespace waypost::uploader {

/// Parses `text`, or returns `fallback` if it is not JSON.
inline Json json_or(std::string_view text, Json fallback) {
  try {
    return text.empty() ? fallback : store::parse_json(text);
  } catch (const Error&) {
    return fallback;
  }
}

/// Returns null unless `object` is an object that has the field. The result points into `object`.
inline const Json& field_of(const Json& object, std::string_view name) {
  static const Json none;
  const auto found = object.find(name);
  return found == object.end() ? none : *found;
}

/// Returns an empty string unless the field is a string.
inline std::string text_field(const Json& object, std::string_view name) {
  const Json& value = field_of(object, name);
  return value.is_string() ? value.get<std::string>() : "";
}

/// Also takes a number that is written as a string, as servers often give them.
inline std::optional<double> number_field(const Json& object, std::string_view name) {
  const Json& value = field_of(object, name);
  if (value.is_number()) return value.get<double>();
  return store::parse_number<double>(text_field(object, name));
}

/// Drops any fraction. A number that does not fit counts as absent.
inline std::optional<std::int64_t> integer_field(const Json& object, std::string_view name) {
  const std::optional<double> number = number_field(object, name);
  if (!number || !(std::abs(*number) < 0x1p63)) return std::nullopt;
  const Json& value = field_of(object, name);
  return value.is_number_integer() ? value.get<std::int64_t>() : static_cast<std::int64_t>(*number);
}

/// Returns Unix milliseconds, or `fallback` if the field cannot be a time.
inline std::int64_t time_field(const Json& object, std::string_view name, std::int64_t fallback) {
  constexpr std::int64_t year_10000_ms = 253'402'300'800'000;
  const std::optional<std::int64_t> time = integer_field(object, name);
  return time >= 0 && time < year_10000_ms ? *time : fallback;
}

}  // namespace waypost::uploader
