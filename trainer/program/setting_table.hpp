// Reads typed settings from YAML and from `name=value` overrides, with errors that name the line
// and suggest the nearest setting. It knows no particular setting: config.cpp and generate.cpp add
// them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/base/json.hpp"

namespace waypost::trainer {

inline constexpr double unlimited = std::numeric_limits<double>::infinity();

/// Each setting has a dotted name, and is bound to a variable that must outlive the table. A bad
/// value throws `invalid`, with the file and line that it came from.
class SettingTable {
 public:
  /// A variable may be a `std::optional`, which stays empty unless a value is given.
  template <typename Variable>
  void add_integer(std::string name, Variable& variable, std::int64_t least, std::int64_t most) {
    add(std::move(name), variable, whole_number(least, most));
  }
  /// `least` is allowed, and `limit` is not.
  template <typename Variable>
  void add_real(std::string name, Variable& variable, double least, double limit) {
    add(std::move(name), variable, real_number(least, limit));
  }
  template <typename Variable>
  void add_flag(std::string name, Variable& variable) {
    add(std::move(name), variable, flag());
  }
  /// Without choices, any text will do. Choices must be in lower case, and match in any case.
  void add_text(std::string name, std::string& variable,
                const std::vector<std::string>& choices = {}) {
    add(std::move(name), variable, one_of(choices));
  }
  /// `names` has the name of each of the enum's values, which must count from 0.
  template <typename Enum>
  void add_enum(std::string name, Enum& variable, const std::vector<std::string>& names) {
    const Kind<std::string> kind = one_of(names);
    const auto parse = [&variable, kind, names](const std::string& text) {
      const std::optional<std::string> chosen = kind.parse(text);
      if (chosen) variable = static_cast<Enum>(std::ranges::find(names, *chosen) - names.begin());
      return chosen.has_value();
    };
    const auto value = [&variable, names] {
      return Json(names.at(static_cast<std::size_t>(variable)));
    };
    settings_.push_back({std::move(name), kind.expected, parse, value});
  }
  void add_list(std::string name, std::vector<std::string>& variable);
  /// Sets what an error says of `name`, which is no setting here, in place of the nearest setting.
  void add_hint(const std::string& name, const std::string& hint) { hints_[name] = hint; }

  /// Returns the text of one top-level setting, or an empty string. It ignores faults in the file.
  static std::string peek_yaml(const std::string& text, const std::string& name);
  /// Sets the variables that the YAML text names. A null value leaves its variable as it is.
  void read_yaml(const std::string& text, const std::string& file_name);
  /// Takes `name=value`. A list is given with commas.
  void read_override(const std::string& assignment);

  /// Returns the current values, as a nested map.
  [[nodiscard]] Json values() const;
  /// Returns `name=value` for each setting that has a value, in the order in which they were added.
  [[nodiscard]] std::vector<std::string> overrides() const;
  /// Returns an object for each setting, with its `name`, its `value`, and what it `takes`.
  [[nodiscard]] Json describe() const;

 private:
  class YamlReader;

  struct Setting {
    std::string name;
    /// What an error says that the value must be, such as "a whole number from 1 to 64".
    std::string expected;
    /// Sets the variable from the text. Returns false if the text is no such value.
    std::function<bool(const std::string&)> parse;
    std::function<Json()> value;
    std::vector<std::string>* list = nullptr;
  };

  /// A type of value with its range. `parse` returns nothing for a text outside it.
  template <typename Value>
  struct Kind {
    std::string expected;
    std::function<std::optional<Value>(const std::string&)> parse;
  };
  static Kind<std::int64_t> whole_number(std::int64_t least, std::int64_t most);
  static Kind<double> real_number(double least, double limit);
  static Kind<bool> flag();
  static Kind<std::string> one_of(const std::vector<std::string>& choices);

  template <typename Variable, typename Value>
  void add(std::string name, Variable& variable, const Kind<Value>& kind) {
    const auto parse = [&variable, kind](const std::string& text) {
      const std::optional<Value> value = kind.parse(text);
      if (!value) return false;
      const Value& given = *value;
      variable = given;
      return true;
    };
    settings_.push_back({std::move(name), kind.expected, parse, [&variable] {
                           const std::optional<Value> value = variable;
                           return value ? Json(*value) : Json();
                         }});
  }

  [[nodiscard]] const Setting& find(const std::string& name, const std::string& location) const;
  [[nodiscard]] bool is_group(const std::string& name) const;
  [[noreturn]] static void refuse(const Setting& setting, const std::string& given,
                                  const std::string& location);

  std::vector<Setting> settings_;
  std::map<std::string, std::string> hints_;
};

}  // namespace waypost::trainer
