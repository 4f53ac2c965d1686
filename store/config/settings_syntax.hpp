#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace waypost::store {

/// The values in the text of a `.comet.config`, which has sections, or of a `.env`, by the names of
/// their variables. It adds a warning, with the cure, for each line that was meant as a setting and
/// sets nothing. No warning shows a value.
std::map<std::string, std::string> parse_settings(std::string_view text, const std::string& file,
                                                  bool has_sections,
                                                  std::vector<std::string>& warnings);

/// The items of `a, b`, of `"a", "b"` or of `["a", "b"]`.
std::vector<std::string> split_list(std::string_view text);

}  // namespace waypost::store
