// A tokenizer for SQLite's dialect, which SQLite itself does not offer. sql_rewriter.cpp and
// sql_names.cpp both use it. It validates nothing, since SQLite reports the errors.
#pragma once

#include <string_view>
#include <vector>

namespace waypost::query {

/// Returns the words, literals, quoted names and operators of a statement, without its whitespace
/// and comments. The tokens point into `sql`.
std::vector<std::string_view> sql_tokens(std::string_view sql);

bool is_sql_number(std::string_view token);
/// Returns whether the token is a word, a literal or a quoted name, and so no operator or
/// punctuation.
bool is_sql_atom(std::string_view token);

}  // namespace waypost::query
