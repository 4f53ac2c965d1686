#include "uploader/comet/encoding.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::Json;

/// The number of bytes in the first `count` characters.
std::size_t bytes_of_characters(std::string_view text, std::size_t count) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool starts_character = (static_cast<unsigned char>(text[at]) & 0xC0U) != 0x80;
    if (starts_character && count-- == 0) return at;
  }
  return text.size();
}

std::string cut_to(std::string text, std::size_t characters, const std::string& ending) {
  if (bytes_of_characters(text, characters) == text.size()) return text;
  return text.substr(0, bytes_of_characters(text, characters - ending.size())) + ending;
}

/// JSON has no word for these, and Python would read `-0` as an integer, without its sign.
void append_number(std::string& json, double value) {
  if (!std::isfinite(value) || (value == 0 && std::signbit(value))) {
    json += value == 0 ? "-0.0" : store::json_number(value);
    return;
  }
  std::array<char, 32> digits{};
  json.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

}  // namespace

std::string wire_name(const std::string& name) {
  return cut_to(name, 100, concat(" ", store::content_hash(name).substr(0, 6), " [truncated]"));
}

std::string wire_text(std::string text) { return cut_to(std::move(text), 1000, " [truncated]"); }

Json wire_value(const Json& value, bool allows_list) {
  if (allows_list && value.is_array() &&
      std::ranges::all_of(value, [](const Json& item) { return item.is_primitive(); })) {
    return value;
  }
  if (value.is_primitive() && !value.is_string()) return value;
  return wire_text(value.is_string() ? value.get<std::string>() : store::dump(value));
}

std::string metric_name_of(const store::SeriesKey& key) {
  return wire_name(key.rank == 0 ? key.name : concat("rank", key.rank, "/", key.name));
}

std::string parameter_name_of(const store::ParameterValue& parameter) {
  std::string name;
  for (const std::string& part : parameter.path) name += part + "|";
  return wire_name(name.substr(0, name.size() - 1));
}

Json parameter_from_wire(const std::string& name, Json value, Json extras) {
  std::vector<std::string> path(1);
  std::string dotted = text_field(extras, "context");
  if (!dotted.empty()) dotted += '_';
  for (const char letter : name) {
    dotted += letter == '|' ? '.' : letter;
    if (letter == '|') {
      path.emplace_back();
    } else {
      path.back() += letter;
    }
  }
  store::check_name("parameter name", dotted);
  return {
      {"name", dotted}, {"path", path}, {"value", std::move(value)}, {"extras", std::move(extras)}};
}

void append_point_fields(std::string& json, const store::Point& point,
                         const store::Experiment& experiment) {
  json += R"("metricValue":)";
  if (point.has(store::is_text)) {
    json += store::dump(wire_text(experiment.text_of(point)));
  } else {
    append_number(json, point.value);
  }
  json += R"(,"step":)";
  json += point.has(store::has_step) ? std::to_string(point.step) : "null";
  json += R"(,"epoch":)";
  if (point.has(store::has_epoch)) {
    append_number(json, point.epoch);
  } else {
    json += "null";
  }
}

const Json& field_of(const Json& object, std::string_view name) {
  static const Json none;
  const auto found = object.find(name);
  return found == object.end() ? none : *found;
}

std::string text_field(const Json& object, std::string_view name) {
  const Json& value = field_of(object, name);
  return value.is_string() ? value.get<std::string>() : "";
}

std::optional<double> number_field(const Json& object, std::string_view name) {
  const Json& value = field_of(object, name);
  if (value.is_number()) return value.get<double>();
  return store::parse_number<double>(text_field(object, name));
}

std::optional<std::int64_t> integer_field(const Json& object, std::string_view name) {
  const std::optional<double> number = number_field(object, name);
  if (!number || !(std::abs(*number) < 0x1p63)) return std::nullopt;
  const Json& value = field_of(object, name);
  return value.is_number_integer() ? value.get<std::int64_t>() : static_cast<std::int64_t>(*number);
}

std::int64_t time_field(const Json& object, std::string_view name, std::int64_t fallback) {
  constexpr std::int64_t year_10000_ms = 253'402'300'800'000;
  const std::optional<std::int64_t> time = integer_field(object, name);
  return time >= 0 && time < year_10000_ms ? *time : fallback;
}

}  // namespace waypost::uploader
