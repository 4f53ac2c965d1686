#include "tests/rigs/flags.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "store/base/text.hpp"
#include "store/config/settings.hpp"

namespace waypost::test {
namespace {

const Flags& flag_table() {
  static const Flags table = Flags::parse(std::ifstream(
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("flags.json")));
  return table;
}

Flags parse_flag(const std::string& name, const std::string& text) {
  const Flags& flag = flag_table().at(name);
  const auto refuse = [&](const std::string& wanted) {
    return std::invalid_argument(store::concat(name, " is '", text, "'; make it ", wanted));
  };
  const auto place_among = [&](const Flags& words, const std::string& word) {
    const auto found = std::ranges::find(words, Flags(word));
    if (found != words.end()) return found - words.begin();
    std::string list;
    for (const Flags& one : words) list += (list.empty() ? "" : ", ") + one.get<std::string>();
    throw refuse("one of " + list);
  };
  if (flag.at("default").is_boolean()) {
    const Flags words{"1", "true", "yes", "on", "0", "false", "no", "off"};
    return place_among(words, store::lower_case(text)) < 4;
  }
  if (flag.at("default").is_number()) {
    if (text.find_first_not_of("0123456789") != std::string::npos || text.size() > 18)
      throw refuse("a whole number");
    return std::stoll(text);
  }
  if (flag.contains("choices")) place_among(flag.at("choices"), text);
  return text;
}

Flags value_of_flag(const std::string& name);

Flags unless_set(const Flags& flag) {
  const Flags implications = flag.value("implied_by", Flags::object());
  for (const auto& [name, value] : implications.items()) {
    if (value_of_flag(name) == true) return value;
  }
  return flag.at("default");
}

Flags value_of_flag(const std::string& name) {
  const std::string text = store::get_env(name.c_str());
  return text.empty() ? unless_set(flag_table().at(name)) : parse_flag(name, text);
}

Flags read_flags() {
  Flags values;
  for (const auto& [name, flag] : flag_table().items()) values[name] = value_of_flag(name);
  return values;
}

}  // namespace

const Flags& flags() {
  static const Flags values = read_flags();
  return values;
}

std::vector<std::string> assignments(const Flags& values) {
  std::vector<std::string> words;
  for (const auto& [name, flag] : flag_table().items()) {
    const Flags& value = values.at(name);
    if (std::ranges::count(flag.at("in_commands_of"), Flags("catch2")) == 0 ||
        value == unless_set(flag))
      continue;
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    words.push_back(name + "=" + (value == true ? "1" : store::shell_quote(text)));
  }
  return words;
}

}  // namespace waypost::test
