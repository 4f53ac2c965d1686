// Finds the secrets that are known by the name that they are assigned to, as in `password=...`.
// This file knows the notations of configs, code and command lines. Which names and values count
// is decided in names.hpp, and secrets that need no name are in patterns.hpp.
//
// To recognize another notation, add a row to `line_notations` or `block_notations` in
// assignments.cpp, and see that `assigned_name` there lets it through.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace waypost::store {

/// Says how to read a bare word after a secret's name.
enum class TextKind : std::uint8_t {
  /// In output, a config or a shell script, the word is the value.
  plain,
  /// In source code, the word is a variable, and only what is in quotes is a value.
  code,
};

/// Goes by the file's extension.
TextKind text_kind_of(std::string_view file_name);

/// Whether the extension is that of code or a config. JSON may be either, and counts as data.
bool is_config_or_code(std::string_view file_name);

/// Adds to `found` the parts of `text` that are assigned to a secret's name: `name=value`,
/// `"name": "value"`, `--name value`, the default of such an option or variable, the indented lines
/// below the name, the text of an XML element, and the `value` that follows a `name` in a pair.
/// Each part that `is_doubtful` is added to `doubtful` as well. The parts point into `text`. Throws
/// `RegexLimitReached`.
void find_secret_assignments(std::string_view text, TextKind kind,
                             std::vector<std::string_view>& found,
                             std::vector<std::string_view>& doubtful);

}  // namespace waypost::store
