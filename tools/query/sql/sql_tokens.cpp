#include "tools/query/sql/sql_tokens.hpp"

#include "store/base/text.hpp"

namespace waypost::query {
namespace {

bool is_word_character(char character) {
  return store::is_letter_or_digit(character) || static_cast<unsigned char>(character) >= 0x80 ||
         std::string_view("_$?:@").find(character) != std::string_view::npos;
}

std::size_t length_through(std::string_view text, std::string_view terminator, std::size_t from) {
  const std::size_t at = text.find(terminator, from);
  return at == std::string_view::npos ? text.size() : at + terminator.size();
}

/// Returns the length of the quoted token that starts `text`. A doubled quote does not end it.
std::size_t quoted_length(std::string_view text) {
  std::size_t end = 0;
  while (end < text.size() && text[end] == text[0])
    end = length_through(text, text.substr(0, 1), end + 1);
  return end;
}

std::size_t word_length(std::string_view text) {
  const bool is_decimal =
      is_sql_number(text) && !store::lower_case(text.substr(0, 2)).ends_with('x');
  const auto continues_number = [&](std::size_t at) {
    const bool is_sign = text[at] == '+' || text[at] == '-';
    return text[at] == '.' || (is_sign && (text[at - 1] == 'e' || text[at - 1] == 'E'));
  };
  std::size_t end = 1;
  while (end < text.size() &&
         (is_word_character(text[end]) || (is_decimal && continues_number(end))))
    ++end;
  return end;
}

std::size_t token_length(std::string_view text) {
  if (text.starts_with("--")) return length_through(text, "\n", 2);
  if (text.starts_with("/*")) return length_through(text, "*/", 2);
  if (text.starts_with('[')) return length_through(text, "]", 1);
  if (text.find_first_of("'\"`") == 0) return quoted_length(text);
  if (text.starts_with("x'") || text.starts_with("X'")) return 1 + quoted_length(text.substr(1));
  if (is_sql_atom(text)) return word_length(text);
  for (const std::string_view symbol :
       {"->>", "->", "||", "<<", ">>", "<=", ">=", "<>", "!=", "=="}) {
    if (text.starts_with(symbol)) return symbol.size();
  }
  return 1;
}

}  // namespace

std::vector<std::string_view> sql_tokens(std::string_view sql) {
  std::vector<std::string_view> tokens;
  while (!sql.empty()) {
    const std::string_view token = sql.substr(0, token_length(sql));
    sql.remove_prefix(token.size());
    if (token.find_first_of(" \t\n\f\r") != 0 && !token.starts_with("--") &&
        !token.starts_with("/*"))
      tokens.push_back(token);
  }
  return tokens;
}

bool is_sql_number(std::string_view token) {
  return token.substr(token.starts_with('.') ? 1 : 0, 1).find_first_of("0123456789") == 0;
}

bool is_sql_atom(std::string_view token) {
  return !token.empty() && (is_word_character(token.front()) || is_sql_number(token) ||
                            token.substr(0, 1).find_first_of("'\"`[") == 0);
}

}  // namespace waypost::query
