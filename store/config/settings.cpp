#include "store/config/settings.hpp"

#include <algorithm>
#include <cmath>

#include <waypost/error.hpp>

#include "store/base/files.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/config/settings_syntax.hpp"

namespace waypost::store {
namespace {

std::string setting_from_environment(const std::string& name) {
  const std::string value(trim(get_env(name.c_str())));
  return value == placeholder_api_key ? "" : value;
}

}  // namespace

std::string variable_name(std::string_view section, std::string_view key) {
  std::string name = section.empty() ? std::string(key) : concat(section, "_", key);
  for (char& character : name) {
    if (character >= 'a' && character <= 'z') character = static_cast<char>(character - 'a' + 'A');
  }
  return name;
}

std::optional<std::chrono::milliseconds> seconds_variable(const char* name) {
  const std::string text = get_env(name);
  if (text.empty()) return std::nullopt;
  const auto seconds = parse_number<double>(text);
  if (!seconds || std::isnan(*seconds) || *seconds < 0) {
    throw Error(ErrorKind::invalid,
                concat(name, " is ", in_quotes(text), "; give a number of seconds"));
  }
  using Seconds = std::chrono::duration<double>;
  return std::chrono::round<std::chrono::milliseconds>(
      std::min<Seconds>(Seconds(*seconds), std::chrono::years(1)));
}

std::optional<bool> parse_flag(std::string_view setting, std::string_view text) {
  const std::string word = lower_case(trim(text));
  if (word.empty()) return std::nullopt;
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  throw Error(ErrorKind::invalid, concat(setting, " is ", in_quotes(text), "; use true or false"));
}

std::string Settings::user_config_path() {
  std::string named = expand_home(get_env("COMET_INI"));
  if (named.empty()) named = expand_home(get_env("COMET_CONFIG"));
  std::error_code absent;
  if (std::filesystem::is_directory(named, absent)) named += "/.comet.config";
  return !named.empty() || get_env("HOME").empty() ? named : expand_home("~/.comet.config");
}

Settings::Settings(CurrentFolder folder) {
  if (folder == CurrentFolder::read) read(".env", false);
  const std::string in_home = expand_home("~/.comet.config");
  if (user_config_path() != in_home) read(user_config_path(), true);
  if (folder == CurrentFolder::read) read(".comet.config", true);
  read("/content/drive/MyDrive/.comet.config", true);  // On Colab.
  read(in_home, true);
}

void Settings::read(const std::string& file, bool has_sections) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(file, absent)) return;  // `.env` is often a virtualenv.
  std::string bytes;
  try {
    bytes = read_file(file, mebibyte);
  } catch (const Error& error) {
    warnings_.push_back(concat("the settings in ", file, " are left out: ", error.what()));
  }
  std::map<std::string, std::string> found = parse_settings(bytes, file, has_sections, warnings_);
  // Neither call replaces an entry, so the file that was read first wins.
  for (const auto& [name, value] : found) source_files_.emplace(name, file);
  from_files_.merge(found);
}

std::string Settings::get(std::string_view section, std::string_view key) const {
  const std::string name = variable_name(section, key);
  if (const auto given = arguments_.find(name); given != arguments_.end()) return given->second;
  if (std::string value = setting_from_environment(name); !value.empty()) return value;
  const auto found = from_files_.find(name);
  return found == from_files_.end() || found->second == placeholder_api_key ? "" : found->second;
}

std::optional<bool> Settings::flag(std::string_view section, std::string_view key) const {
  return parse_flag(variable_name(section, key), get(section, key));
}

std::optional<std::uint64_t> Settings::count(std::string_view section, std::string_view key) const {
  const std::string text = get(section, key);
  const auto number = parse_number<std::uint64_t>(text);
  if (text.empty() || number > 0U) return number;
  throw Error(ErrorKind::invalid, concat(variable_name(section, key), " is ", in_quotes(text),
                                         "; give a whole number of at least 1"));
}

std::string Settings::source(std::string_view section, std::string_view key) const {
  const std::string name = variable_name(section, key);
  if (arguments_.contains(name)) return {};
  const auto file = source_files_.find(name);
  return file == source_files_.end() || !setting_from_environment(name).empty() ? name
                                                                                : file->second;
}

void Settings::set(std::string_view section, std::string_view key, std::string value) {
  arguments_[variable_name(section, key)] = std::move(value);
}

std::vector<std::string> Settings::list(std::string_view section, std::string_view key) const {
  return split_list(get(section, key));
}

}  // namespace waypost::store
