#include "uploader/comet/encoding.hpp"

#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

/// Returns the number of bytes in the first `count` characters.
std::size_t bytes_of_characters(std::string_view text, std::size_t count) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  for (unsigned character = 0; count > 0 && stream.Tell() < text.size(); --count)
    rapidjson::UTF8<>::Decode(stream, &character);
  return stream.Tell();
}

std::string cut_to(std::string text, std::size_t characters, const std::string& suffix) {
  if (text.size() <= characters || bytes_of_characters(text, characters) == text.size())
    return text;
  return text.substr(0, bytes_of_characters(text, characters - suffix.size())) + suffix;
}

/// JSON has no NaN or infinity, and Python would read `-0` as an integer, without its sign.
void append_number(std::string& json, double value) {
  if (!std::isfinite(value) || (value == 0 && std::signbit(value))) {
    json += value == 0 ? "-0.0" : store::json_number(value);
    return;
  }
  std::array<char, 32> digits{};
  json.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

}  // namespace

std::string comet_name(const std::string& name) {
  return cut_to(name, 100, concat(" ", store::content_hash(name).substr(0, 6), " [truncated]"));
}

std::string comet_text(std::string text) { return cut_to(std::move(text), 1000, " [truncated]"); }

Json comet_value(const Json& value, bool allows_list) {
  if (allows_list && value.is_array() &&
      std::ranges::all_of(value, [](const Json& item) { return item.is_primitive(); })) {
    return value;
  }
  if (value.is_primitive() && !value.is_string()) return value;
  return comet_text(value.is_string() ? value.get<std::string>() : store::dump(value));
}

std::string metric_name_of(const store::SeriesKey& key) {
  return comet_name(key.rank == 0 ? key.name : concat("rank", key.rank, "/", key.name));
}

std::string parameter_name_of(const store::ParameterValue& parameter) {
  std::string name;
  for (const std::string& part : parameter.path) name += part + "|";
  return comet_name(name.substr(0, name.size() - 1));
}

Json parameter_from_comet(const std::string& name, Json value, Json extras) {
  std::vector<std::string> path(1);
  std::string dotted = text_field(extras, "context");
  if (!dotted.empty()) dotted += '_';
  for (const char character : name) {
    dotted += character == '|' ? '.' : character;
    if (character == '|') {
      path.emplace_back();
    } else {
      path.back() += character;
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
    json += store::dump(comet_text(experiment.text_of(point)));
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

}  // namespace waypost::uploader
