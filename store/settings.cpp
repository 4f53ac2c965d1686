#include "store/settings.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include <waypost/error.hpp>

#include "store/files.hpp"
#include "store/limits.hpp"
#include "store/text.hpp"

namespace waypost::store {
namespace {

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    if (const std::string_view part = trim(text.substr(0, end)); !part.empty())
      parts.push_back(part);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

/// Without its quotes, or else without a comment after it.
std::string_view plain_value(std::string_view value) {
  if (value.starts_with('"') || value.starts_with('\'')) {
    const std::size_t end = value.find(value[0], 1);
    if (end != std::string_view::npos) return value.substr(1, end - 1);
  }
  return trim(value.substr(0, std::min(value.find(" #"), value.find("\t#"))));
}

}  // namespace

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string variable_name(std::string_view section, std::string_view key) {
  std::string name = section.empty() ? std::string(key) : concat(section, "_", key);
  for (char& letter : name) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return name;
}

std::string expand_home(const std::string& path) {
  const std::string home = variable("HOME");
  return path.starts_with("~/") && !home.empty() ? home + path.substr(1) : path;
}

std::optional<std::chrono::milliseconds> seconds_variable(const char* name) {
  const std::string text = variable(name);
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

std::string Settings::own_file() {
  std::string named = expand_home(variable("COMET_INI"));
  if (named.empty()) named = expand_home(variable("COMET_CONFIG"));
  std::error_code absent;
  if (std::filesystem::is_directory(named, absent)) named += "/.comet.config";
  return !named.empty() || variable("HOME").empty() ? named : expand_home("~/.comet.config");
}

Settings::Settings() {
  read(".env", false);
  const std::string in_home = expand_home("~/.comet.config");
  if (own_file() != in_home) read(own_file(), true);
  read(".comet.config", true);
  read("/content/drive/MyDrive/.comet.config", true);  // On Colab.
  read(in_home, true);
}

void Settings::read(const std::string& file, bool has_sections) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(file, absent)) return;  // `.env` is often a virtualenv.
  std::string text;
  try {
    text = decode_text_file(read_file(file, mebibyte));
  } catch (const Error& error) {
    warnings_.push_back(concat("the settings in ", file, " are left out: ", error.what()));
  }
  text = with_plain_spaces(std::move(text));
  std::string section;
  std::map<std::string, std::string> found;
  for (std::string_view line : split(text, "\r\n")) {
    if (line.starts_with('#') || line.starts_with(';')) continue;
    if (has_sections && line.starts_with('[')) {
      section = trim(line.substr(1, line.find(']') - 1));
      continue;
    }
    if (line.starts_with("export ")) line.remove_prefix(7);
    const std::size_t separator = line.find_first_of(has_sections ? "=:" : "=");
    if (separator == std::string_view::npos) continue;
    const std::string_view value = plain_value(trim(line.substr(separator + 1)));
    if (!value.empty()) found[variable_name(section, trim(line.substr(0, separator)))] = value;
  }
  if (has_sections && found.contains("API_KEY")) {
    warnings_.push_back(concat("api_key in ", file, " is left out; put a line [comet] above it"));
  }
  if (has_sections && found.contains("COMET_COMET_API_KEY")) {
    warnings_.push_back(
        concat("COMET_API_KEY in ", file, " is left out; there it is called api_key"));
  }
  for (const auto& [name, value] : found) source_files_.emplace(name, file);
  from_files_.merge(found);
}

std::string Settings::get(std::string_view section, std::string_view key) const {
  const std::string name = variable_name(section, key);
  if (const auto given = arguments_.find(name); given != arguments_.end()) return given->second;
  std::string value(trim(variable(name.c_str())));
  if (!value.empty() && value != placeholder_api_key) return value;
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
  std::string name = variable_name(section, key);
  if (arguments_.contains(name)) return {};
  const auto file = source_files_.find(name);
  if (file == source_files_.end() || !trim(variable(name.c_str())).empty()) return name;
  return file->second;
}

void Settings::set(std::string_view section, std::string_view key, std::string value) {
  arguments_[variable_name(section, key)] = std::move(value);
}

std::vector<std::string> Settings::list(std::string_view section, std::string_view key) const {
  const std::string text = get(section, key);
  const std::vector<std::string_view> parts = split(text, ",");
  return {parts.begin(), parts.end()};
}

}  // namespace waypost::store
