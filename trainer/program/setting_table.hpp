#pragma once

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

/// Typed settings with dotted names, each bound to a variable that must outlive the table.
/// Failures throw `invalid`, with the place that the value came from.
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
  /// Any text will do if there are no choices. Those are in lower case, and match in any.
  void add_text(std::string name, std::string& variable, std::vector<std::string> choices = {});
  void add_list(std::string name, std::vector<std::string>& variable);
  /// What to say of a name that is no setting here, instead of the nearest one.
  void add_hint(const std::string& name, const std::string& hint) { hints_[name] = hint; }

  /// The text of a setting at the top of a YAML file, or empty, whatever else the file holds.
  static std::string peek_yaml(const std::string& text, const std::string& name);
  /// A null value leaves its setting as it is.
  void read_yaml(const std::string& text, const std::string& file_name);
  /// Takes `name=value`. A list is given with commas.
  void read_override(const std::string& assignment);

  /// The current values, as a nested map.
  [[nodiscard]] store::Json values() const;
  /// The same as `name=value`, for those that have one.
  [[nodiscard]] std::vector<std::string> overrides() const;

 private:
  class YamlReader;

  struct Setting {
    std::string name;
    /// Such as "a whole number from 1 to 64".
    std::string expected;
    /// Returns whether the text is such a value.
    std::function<bool(const std::string&)> parse;
    std::function<store::Json()> value;
    std::vector<std::string>* list = nullptr;
  };

  template <typename Value>
  struct Kind {
    std::string expected;
    std::function<std::optional<Value>(const std::string&)> parse;
  };
  static Kind<std::int64_t> whole_number(std::int64_t least, std::int64_t most);
  static Kind<double> real_number(double least, double limit);
  static Kind<bool> flag();

  template <typename Variable, typename Value>
  void add(std::string name, Variable& variable, const Kind<Value>& kind) {
    const auto parse = [&variable, kind](const std::string& text) {
      const std::optional<Value> value = kind.parse(text);
      if (!value) return false;
      const Value given = *value;
      variable = given;
      return true;
    };
    settings_.push_back({std::move(name), kind.expected, parse, [&variable] {
                           const std::optional<Value> value = variable;
                           return value ? store::Json(*value) : store::Json();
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
