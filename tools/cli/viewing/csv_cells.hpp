// Writes the values of columns as a line of CSV, for `ls` and `table`.
#pragma once

#include <string>
#include <vector>

#include "store/base/csv_text.hpp"
#include "tools/query/compare/groups.hpp"

namespace waypost::cli {

/// A number has all its digits, a duration is in seconds, and an absent value is empty.
inline std::string csv_line(const std::vector<query::FieldValue>& values) {
  std::string line;
  for (const query::FieldValue& value : values) {
    if (&value != values.data()) line += ',';
    if (std::holds_alternative<std::monostate>(value)) continue;
    const std::string text = query::text_of(value);
    line += std::holds_alternative<std::string>(value) ? store::csv_text(text) : text;
  }
  // Readers skip a blank line.
  return (line.empty() ? R"("")" : line) + "\n";
}

}  // namespace waypost::cli
