#include "store/base/json.hpp"

#include <cmath>

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

std::string_view non_finite_word_at(std::string_view text) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (text.starts_with(word)) return word;
  }
  return {};
}

std::size_t end_of_string(std::string_view text, std::size_t quote) {
  std::size_t index = quote + 1;
  while (index < text.size() && text[index] != '"') index += text[index] == '\\' ? 2U : 1U;
  return index;
}

/// Checks the nesting before anything recursive sees the text. Returns the text with its non-finite
/// numbers in quotes, or nothing if it has none.
std::optional<std::string> strict_form(std::string_view text, std::size_t levels_max) {
  std::string strict;
  std::size_t copied = 0;
  std::size_t level = 0;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const char character = text[index];
    if (character == '"') {
      index = end_of_string(text, index);
    } else if (character == '[' || character == '{') {
      if (++level > levels_max) {
        throw Error(ErrorKind::invalid, concat("the value is nested deeper than the limit of ",
                                               nesting_max, " levels; flatten it"));
      }
    } else if (character == ']' || character == '}') {
      level -= level > 0 ? 1 : 0;
    } else if (character == 'N' || character == 'I' || character == '-') {
      const std::string_view word = non_finite_word_at(text.substr(index));
      if (word.empty()) continue;
      strict += concat(text.substr(copied, index - copied), "\"", word, "\"");
      copied = index + word.size();
      index = copied - 1;
    }
  }
  if (copied == 0) return std::nullopt;
  return strict.append(text.substr(copied));
}

}  // namespace

Json parse_json(std::string_view text, std::size_t extra_levels) {
  try {
    const std::optional<std::string> strict = strict_form(text, nesting_max + extra_levels);
    return Json::parse(strict ? std::string_view(*strict) : text);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw Error(ErrorKind::invalid,
                concat("not JSON: ", escape_controls(reason.substr(reason.find(' ') + 1, 200))));
  }
}

Json parse_stored_json(std::string_view text) { return parse_json(text, 8); }

std::string dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string json_string_or_null(std::string_view text) {
  return text.empty() ? "null" : dump(text);
}

Json to_json(const RangeSet& numbers) {
  Json list = Json::array();
  for (const Range& range : numbers.ranges()) list.push_back({range.first, range.last});
  return list;
}

RangeSet ranges_from_json(const Json& list) {
  RangeSet numbers;
  for (const Json& pair : list) {
    const Range range{pair.at(0), pair.at(1)};
    if (range.first > range.last) throw Error(ErrorKind::damaged, "a range runs backwards");
    numbers.add(range);
  }
  return numbers;
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json number_or_word(double value) {
  return std::isfinite(value) ? Json(value) : Json(format_double(value));
}

std::string json_number(double value) {
  return std::isfinite(value) ? format_double(value) : concat("\"", format_double(value), "\"");
}

}  // namespace waypost::store
