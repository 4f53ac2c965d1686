#include "store/config/settings_syntax.hpp"

#include <algorithm>
#include <array>

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "store/config/settings.hpp"

namespace waypost::store {
namespace {

bool opens_quote(std::string_view text) { return text.find_first_of("\"'") == 0; }

/// Without the quotes around it. It is as it was unless they enclose all of it.
std::string_view unquoted_setting(std::string_view text) {
  const bool is_quoted = opens_quote(text) && text.find(text[0], 1) == text.size() - 1;
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

/// Where the first of `marks` stands outside quotes, or the size of the text. A quote opens only at
/// the start of an item, so an apostrophe in a word is none. It is `npos` if a quote is not closed.
std::size_t find_outside_quotes(std::string_view text,
                                std::initializer_list<std::string_view> marks) {
  bool is_at_item = true;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const std::string_view rest = text.substr(index);
    if (std::ranges::any_of(marks, [&](std::string_view mark) { return rest.starts_with(mark); }))
      return index;
    if (is_at_item && opens_quote(rest)) index = text.find(rest[0], index + 1);
    if (index == std::string_view::npos) return index;
    is_at_item = rest.find_first_of(",[(") == 0 || (is_at_item && rest[0] == ' ');
  }
  return text.size();
}

/// Without a comment after it, and without its quotes unless it is a list. Throws `invalid`.
std::string_view plain_value(std::string_view text) {
  const std::size_t end = opens_quote(text) ? find_outside_quotes(text, {"#", ";"})
                                            : find_outside_quotes(text, {" #", "\t#"});
  const std::string_view value = trim(text.substr(0, end));
  const bool is_list = find_outside_quotes(value, {","}) < value.size();
  if (end == std::string_view::npos ||
      (value.starts_with('[') && value.find(']') == std::string_view::npos))
    throw Error(ErrorKind::invalid, "close its quote or bracket on the same line");
  if (opens_quote(value) && !is_list && unquoted_setting(value) == value)
    throw Error(ErrorKind::invalid, "put the whole value in one pair of quotes");
  if (value.starts_with("\u201C") || value.starts_with("\u2018"))
    throw Error(ErrorKind::invalid, "use plain quotes");
  if (value.find("${") != std::string_view::npos && !value.starts_with('\''))
    throw Error(ErrorKind::invalid, "write the value itself, since ${...} is not expanded");
  return unquoted_setting(value);
}

struct KnownSetting {
  std::string_view section;
  std::string_view key;
  /// What else people call it.
  std::string_view nickname = key;
};

/// The settings that say where a run goes and what it is called.
constexpr auto known_settings = std::to_array<KnownSetting>({
    {"comet", "api_key", "apikey"},
    {"comet", "project_name", "project"},
    {"comet", "workspace", "workspace_name"},
    {"comet", "url_override", "url"},
    {"comet", "experiment_key"},
    {"comet", "offline_directory", "offline_dir"},
    {"comet_start", "experiment_name"},
    {"comet_start", "experiment_tags", "tags"},
    {"comet_start", "mode"},
    {"comet_start", "online"},
    {"comet_auto_log", "disable"},
});

/// One `key = value` of a file.
struct SettingLine {
  std::string section;
  std::string key;
  std::size_t line = 0;
};

/// The known setting that the assignment was meant for, whether or not it is spelled rightly.
const KnownSetting* setting_meant_by(const SettingLine& given) {
  std::string word = lower_case(given.key);
  std::ranges::replace_if(word, [](char letter) { return !is_letter_or_digit(letter); }, '_');
  if (word.starts_with("comet_")) word.erase(0, 6);
  const bool has_own_section = lower_case(given.section).starts_with("comet_");
  const auto* const found = std::ranges::find_if(known_settings, [&](const KnownSetting& known) {
    return word == known.key || (word == known.nickname && (!has_own_section || word == "tags")) ||
           concat("comet_", word) == concat(known.section, "_", known.key);
  });
  return found == known_settings.end() ? nullptr : found;
}

/// The cure for an assignment that sets nothing, or else nothing. `found` has all of its file.
std::string cure_for(const SettingLine& given, bool has_sections,
                     const std::map<std::string, std::string>& found) {
  const std::string name = variable_name(given.section, given.key);
  // An experiment's name may stand under [comet] too.
  if (name == "COMET_EXPERIMENT_NAME") return {};
  if (const KnownSetting* const known = setting_meant_by(given)) {
    const std::string right = variable_name(known->section, known->key);
    if (found.contains(right)) return {};
    if (!has_sections) return concat("it is called ", right);
    if (given.section.empty() && lower_case(given.key) == known->key)
      return concat("put a line [", known->section, "] above it");
    return concat("there it is called ", known->key, ", under [", known->section, "]");
  }
  if (name.starts_with("COMET_COMET_")) return "under [comet], a name has no COMET_ before it";
  if (given.key.starts_with("WAYPOST_")) return "set it in the environment";
  const bool lacks_section = given.section.empty() && !name.starts_with("COMET_");
  return lacks_section ? "put a line such as [comet] above it" : "";
}

/// Takes the first line off the text, with any kind of line end. A leading `export` is dropped.
std::string_view take_settings_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  const std::string_view plain = trim(line);
  const bool is_exported = plain.starts_with("export ") || plain.starts_with("export\t");
  return is_exported ? trim(plain.substr(7)) : plain;
}

/// An empty line, a comment, or in a `.env` file the variable of another program.
bool is_passed_over(std::string_view line, bool has_sections) {
  if (line.empty() || line.find_first_of("#;") == 0) return true;
  const std::string start = lower_case(line.substr(0, 12));
  return !has_sections && !start.starts_with("comet") && !start.starts_with("waypost_") &&
         !start.starts_with("set comet");
}

}  // namespace

std::map<std::string, std::string> parse_settings(std::string_view text, const std::string& file,
                                                  bool has_sections,
                                                  std::vector<std::string>& warnings) {
  // Only the name of a known setting is shown, since anything else in a line may be a secret.
  const auto warn = [&](const SettingLine& given, std::string_view cure) {
    // A shell or a launcher has read the file, or the environment outranks it anyway.
    if (!get_env(variable_name(given.section, given.key).c_str()).empty()) return;
    warnings.push_back(
        concat(setting_meant_by(given) == nullptr ? concat("line ", given.line) : given.key, " in ",
               file, " is left out; ", cure));
  };
  std::map<std::string, std::string> found;
  std::vector<SettingLine> assignments;
  for (SettingLine given; !text.empty();) {
    const std::string_view line = take_settings_line(text);
    ++given.line;
    if (is_passed_over(line, has_sections)) continue;
    if (line.starts_with('[')) {
      given.section = trim(line.substr(1, line.find(']') - 1));
      std::ranges::replace(given.section, '.', '_');
      continue;
    }
    const std::size_t separator = line.find_first_of("=:");
    given.key = trim(line.substr(0, separator));
    try {
      if (separator == std::string_view::npos || given.key.starts_with("set "))
        throw Error(ErrorKind::invalid, "write each setting on one line, as name=value");
      const std::string_view value = plain_value(trim(line.substr(separator + 1)));
      if (value.empty()) continue;
      found[variable_name(given.section, given.key)] = value;
      assignments.push_back(given);
    } catch (const Error& error) {
      warn(given, error.what());
    }
  }
  for (const SettingLine& given : assignments) {
    if (const std::string cure = cure_for(given, has_sections, found); !cure.empty())
      warn(given, cure);
  }
  return found;
}

std::vector<std::string> split_list(std::string_view text) {
  if ((text.starts_with('[') && text.ends_with(']')) ||
      (text.starts_with('(') && text.ends_with(')')))
    text = trim(text.substr(1, text.size() - 2));
  std::vector<std::string> items;
  while (!text.empty()) {
    const std::size_t end = std::min(find_outside_quotes(text, {","}), text.size());
    if (const std::string_view item = unquoted_setting(trim(text.substr(0, end))); !item.empty())
      items.emplace_back(item);
    text = trim(text.substr(std::min(end + 1, text.size())));
  }
  return items;
}

}  // namespace waypost::store
