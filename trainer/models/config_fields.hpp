// Typed access to the fields of a `config.json`, with errors that name the field.
#pragma once

#include <cstdint>
#include <string>

#include <waypost/error.hpp>

#include "store/base/json.hpp"
#include "store/base/text.hpp"

namespace waypost::trainer {

[[noreturn]] inline void refuse_entry(const std::string& name, const Json& value,
                                      const std::string& supported) {
  throw Error(
      ErrorKind::invalid,
      concat("its ", name, " is ",
             store::in_quotes(value.is_string() ? value.get<std::string>() : store::dump(value)),
             ", which is not supported; ", supported));
}

/// A map of settings, in which null stands for absent.
class ConfigFields {
 public:
  explicit ConfigFields(Json map) : map_(std::move(map)) {}

  [[nodiscard]] Json get(const char* name, const Json& fallback = {}) const {
    const auto found = map_.find(name);
    return found == map_.end() || found->is_null() ? fallback : *found;
  }

  [[nodiscard]] std::int64_t size(const char* name, std::int64_t fallback) const {
    const Json value = get(name, fallback);
    if (!value.is_number_integer() || value < 1 || value > (1 << 24))
      refuse_entry(name, value, "it takes a whole number from 1 to 16,777,216");
    return value;
  }

  [[nodiscard]] double number(const char* name, const Json& fallback = {}) const {
    const Json value = get(name, fallback);
    if (!value.is_number() || value < 0) refuse_entry(name, value, "it takes a number from 0 up");
    return value;
  }

  [[nodiscard]] bool flag(const char* name, bool fallback) const {
    const Json value = get(name, fallback);
    if (!value.is_boolean()) refuse_entry(name, value, "it takes true or false");
    return value;
  }

 private:
  Json map_;
};

}  // namespace waypost::trainer
