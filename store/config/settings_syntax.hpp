// The syntax of `.comet.config`, which is INI, and of `.env`. Reading settings (settings.hpp) and
// editing them (settings_file.hpp) parse each line with the one function here. Nothing here opens a
// file.
//
// A setting that users are likely to misspell gets a row in `known_settings` in
// settings_syntax.cpp, so that the warning can name the right spelling.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace waypost::store {

/// One line of a settings file. An empty line and a comment have no section, key or value.
struct IniLine {
  /// Set for a heading such as `[comet]`.
  std::optional<std::string> section{};
  /// What precedes the first `=` or `:`, or the whole line if it has neither.
  std::string key{};
  /// What follows that sign, still with its quotes and any comment.
  std::optional<std::string> value{};

  bool operator==(const IniLine&) const = default;
};

/// Splits a line that has no line end. Each part is trimmed, a leading `export` is dropped, and a
/// no-break space counts as a space. The line need not be UTF-8.
IniLine parse_ini_line(std::string_view line);

/// Returns the values in the bytes of a `.comet.config`, which `has_sections`, or of a `.env`, by
/// the names of their variables. For each line that was meant as a setting and sets nothing, it
/// adds a warning that names `file` and the cure. No warning shows a value. A `.env` is often
/// another program's, so a line that is not text is skipped, with a warning only if it names one of
/// ours.
std::map<std::string, std::string> parse_settings(std::string_view bytes, const std::string& file,
                                                  bool has_sections,
                                                  std::vector<std::string>& warnings);

/// Returns the items of `a, b`, of `"a", "b"` or of `["a", "b"]`. Unlike `split`, it removes quotes
/// and keeps a comma inside them.
std::vector<std::string> split_list(std::string_view text);

}  // namespace waypost::store
