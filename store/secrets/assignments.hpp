#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace waypost::store {

enum class TextKind : std::uint8_t {
  /// Output, a config or a shell script, where a bare word after a secret's name is its value.
  plain,
  /// There it is a variable, and only what is in quotes is a value.
  code,
};

/// By a file's ending.
TextKind text_kind_of(std::string_view file_name);

/// Whether a file is code or a config, and so not data. JSON may be either, and counts as data.
bool is_config_or_code(std::string_view file_name);

/// Adds the parts of `text` that are given to a secret's name: `name=value`, `"name": "value"`,
/// `--name value`, the default of such an option or variable, the indented lines below the name,
/// the text of an XML element, and the `value` that follows a `name` in a pair. Those whose name
/// only may be a secret's, and that do not look generated, are added to `doubtful` as well.
void find_secret_assignments(std::string_view text, TextKind kind,
                             std::vector<std::string_view>& found,
                             std::vector<std::string_view>& doubtful);

}  // namespace waypost::store
