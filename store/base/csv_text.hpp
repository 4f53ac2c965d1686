// Writes users' text as a field of a CSV file, for exports and for logged tables.
#pragma once

#include <string>
#include <string_view>

namespace waypost::store {

/// Quotes the text if it needs that. Text that a spreadsheet would take for a formula gets an
/// apostrophe before it.
inline std::string csv_text(std::string_view text) {
  const bool is_formula = text.find_first_of("=+-@\t\r") == 0;
  if (!is_formula && text.find_first_of(",;\"\r\n\t") == std::string_view::npos) {
    return std::string(text);
  }
  std::string field = is_formula ? "\"'" : "\"";
  for (const char character : text) field.append(character == '"' ? 2 : 1, character);
  return field + "\"";
}

}  // namespace waypost::store
