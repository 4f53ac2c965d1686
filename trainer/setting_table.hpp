#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/json.hpp"

namespace waypost::trainer {

/// Typed settings with dotted names, each bound to a variable that must outlive the table.
/// Failures throw `invalid`, with the place that the value came from.
class SettingTable {
 public:
  void add_integer(std::string name, std::int64_t& variable, std::int64_t least, std::int64_t most);
  /// `least` is allowed, and `limit` is not.
  void add_real(std::string name, double& variable, double least, double limit);
  /// Any text will do if there are no choices.
  void add_text(std::string name, std::string& variable, std::vector<std::string> choices = {});
  void add_flag(std::string name, std::optional<bool>& variable);
  void add_list(std::string name, std::vector<std::string>& variable);

  /// A null value leaves its setting as it is.
  void read_yaml(const std::string& text, const std::string& file_name);
  /// Takes `name=value`. A list is given with commas.
  void read_override(const std::string& assignment);

  /// The current values, as a nested map.
  [[nodiscard]] store::Json values() const;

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

  [[nodiscard]] const Setting& find(const std::string& name, const std::string& place) const;
  [[nodiscard]] bool is_group(const std::string& name) const;
  [[noreturn]] static void refuse(const Setting& setting, const std::string& given,
                                  const std::string& place);

  std::vector<Setting> settings_;
};

}  // namespace waypost::trainer
