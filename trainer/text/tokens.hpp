#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace waypost::trainer {

using Token = std::int32_t;
using Tokens = std::vector<Token>;

inline bool is_blank(char letter) { return letter == ' ' || letter == '\n' || letter == '\t'; }

inline bool continues_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80;
}

/// `text` is UTF-8.
template <typename OnCharacter>
void for_each_character(std::string_view text, OnCharacter on_character) {
  while (!text.empty()) {
    std::size_t bytes = 1;
    while (bytes < text.size() && continues_character(text[bytes])) ++bytes;
    on_character(text.substr(0, bytes));
    text.remove_prefix(bytes);
  }
}

}  // namespace waypost::trainer
