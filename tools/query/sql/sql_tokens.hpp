#pragma once

#include <string_view>
#include <vector>

namespace waypost::query {

/// The words, literals, quoted names and operators of a statement, without its comments.
std::vector<std::string_view> sql_tokens(std::string_view sql);

bool is_sql_number(std::string_view token);
/// Whether it is a word, a literal or a quoted name, and so no operator or punctuation.
bool is_sql_atom(std::string_view token);

}  // namespace waypost::query
