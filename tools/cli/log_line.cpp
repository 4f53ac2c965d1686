#include "tools/cli/log_line.hpp"

#include <cmath>
#include <limits>

#include <waypost/error.hpp>

#include "store/json.hpp"
#include "store/text.hpp"

namespace waypost::cli {
namespace {

using store::Json;

std::optional<double> number_of(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (value.is_string()) return store::parse_number<double>(value.get<std::string>());
  return std::nullopt;
}

std::int64_t step_of(const Json& value) {
  const std::string text = value.is_string() ? value.get<std::string>() : store::dump(value);
  if (const auto whole = store::parse_number<std::int64_t>(text)) return *whole;
  const auto real = store::parse_number<double>(text);
  if (real && *real == std::floor(*real) && std::abs(*real) < 1e15)
    return static_cast<std::int64_t>(*real);
  throw Error(ErrorKind::invalid, store::concat("the step ", store::in_quotes(text),
                                                " is not a whole number of 64 bits"));
}

void add_metric(LogLine& line, const std::string& name, const Json& value) {
  if (value.is_object()) {
    for (const auto& [inner, item] : value.items())
      add_metric(line, store::concat(name, "/", inner), item);
  } else if (const std::optional<double> number = number_of(value)) {
    line.metrics.emplace_back(name, *number);
  } else if (!value.is_null()) {
    line.refused.push_back(name);
  }
}

}  // namespace

void LogLine::read_json(std::string_view text) {
  const Json object = store::parse_json(text);
  if (!object.is_object()) {
    throw Error(ErrorKind::invalid, R"(it is not an object like {"step":1,"loss":0.5})");
  }
  for (const auto& [name, value] : object.items()) {
    const std::string word = store::lower_case(store::trim(name));
    if (word == "step" && !value.is_null()) {
      step = step_of(value);
    } else if (word == "epoch" && number_of(value)) {
      epoch = number_of(value);
    } else if (word == "context" && value.is_string()) {
      context = value;
    } else {
      add_metric(*this, name, value);
    }
  }
}

}  // namespace waypost::cli
