#include "store/config/settings_syntax.hpp"

#include <algorithm>
#include <array>

#include <waypost/error.hpp>

#include "store/base/regex.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/config/settings.hpp"

namespace waypost::store {
namespace {

/// A line is a comment, or a heading (group 1), or a key (group 2) and perhaps a value (group 3).
constinit const Regex ini_line = R"((?sx) \G [ \t]*+ (?: export [ \t]++ )?+
    (?: [\#;] | \[ ([^\]]*+) | ([^=:]*+) (?: [=:] (.*+) )? ))";

bool opens_quote(std::string_view text) { return text.find_first_of("\"'") == 0; }

/// Removes one pair of quotes, if they enclose all of the text.
std::string_view unquoted_setting(std::string_view text) {
  const bool is_quoted = opens_quote(text) && text.find(text[0], 1) == text.size() - 1;
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

/// Returns the offset of the first of `marks` outside quotes, the size of the text if there is
/// none, or `npos` if a quote is not closed. A quote opens only at the start of an item, so an
/// apostrophe inside a word is an ordinary character.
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

/// Removes a comment from a value, and its quotes unless it is a list. Throws `invalid`, with the
/// cure, for a value that Comet's SDK or a shell would read differently.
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
  /// Another key that people write for this setting.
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

/// Returns the known setting that the line was meant for, however it is spelled, or null.
const KnownSetting* setting_meant_by(const SettingLine& given) {
  std::string word = lower_case(given.key);
  std::ranges::replace_if(word, [](char character) { return !is_letter_or_digit(character); }, '_');
  if (word.starts_with("comet_")) word.erase(0, 6);
  const bool has_own_section = lower_case(given.section).starts_with("comet_");
  const auto* const found = std::ranges::find_if(known_settings, [&](const KnownSetting& known) {
    return word == known.key || (word == known.nickname && (!has_own_section || word == "tags")) ||
           concat("comet_", word) == concat(known.section, "_", known.key);
  });
  return found == known_settings.end() ? nullptr : found;
}

/// Returns the cure for a line that sets nothing, and empty text for a good one. `found` has all
/// the values of the line's file.
std::string cure_for(const SettingLine& given, bool has_sections,
                     const std::map<std::string, std::string>& found) {
  const std::string name = variable_name(given.section, given.key);
  // An experiment's name may stand under [comet] too.
  if (name == "COMET_EXPERIMENT_NAME") return {};
  if (const KnownSetting* const known = setting_meant_by(given)) {
    const std::string right = variable_name(known->section, known->key);
    if (found.contains(right)) return {};
    if (!has_sections) return concat("rename it to ", right);
    if (given.section.empty() && lower_case(given.key) == known->key)
      return concat("put a line [", known->section, "] above it");
    return concat("rename it to ", known->key, ", under [", known->section, "]");
  }
  if (name.starts_with("COMET_COMET_")) return "under [comet], write the name without COMET_";
  if (given.key.starts_with("WAYPOST_"))
    return "set it in the environment, since files hold only Comet's settings";
  const bool lacks_section = given.section.empty() && !name.starts_with("COMET_");
  return lacks_section ? "put a line such as [comet] above it" : "";
}

/// Whether a key in a `.env` file is meant for Comet or Waypost, and not for another program.
bool is_our_variable(std::string_view key) {
  const std::string name = lower_case(key);
  return name.starts_with("comet") || name.starts_with("waypost_") || name.starts_with("set comet");
}

/// Returns the value that a line assigns. Throws `invalid`, with the cure, if it cannot be used.
std::string_view assigned_value(const TextLine& line, const IniLine& parsed) {
  if (!line.is_text) throw Error(ErrorKind::invalid, std::string(not_text_message));
  if (!parsed.value || parsed.key.starts_with("set "))
    throw Error(ErrorKind::invalid, "write each setting on one line, as name=value");
  return plain_value(*parsed.value);
}

}  // namespace

IniLine parse_ini_line(std::string_view line) {
  const std::string plain = with_plain_spaces(std::string(line));
  const RegexMatch match = ini_line.find(plain);
  IniLine parsed{.key = std::string(trim(match[2]))};
  if (match.last_group() == 1) parsed.section = trim(match[1]);
  if (match.last_group() == 3) parsed.value = trim(match[3]);
  return parsed;
}

std::map<std::string, std::string> parse_settings(std::string_view bytes, const std::string& file,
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
  TextReader reader(file, bytes);
  for (SettingLine given; const auto line = reader.next_unchecked_line();) {
    const IniLine parsed = parse_ini_line(line->text);
    if (has_sections && parsed.section) {
      given.section = *parsed.section;
      std::ranges::replace(given.section, '.', '_');
    }
    if (parsed.key.empty() && !parsed.value) continue;
    if (!has_sections && !is_our_variable(parsed.key)) continue;
    given.key = parsed.key;
    given.line = line->number;
    if (!line->is_text && !is_our_variable(variable_name(given.section, given.key))) continue;
    try {
      const std::string_view value = assigned_value(*line, parsed);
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
