// Checks, steps through and encodes UTF-8, which is the encoding of every string inside Waypost.
// RapidJSON does the decoding and encoding. Bytes from a user's file may be in another encoding,
// and go through text_reader.hpp first.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace waypost::store {

/// Returns the number of bytes in the first character of `text`, which must not be empty, or 0 if
/// `text` does not start with a valid character.
std::size_t first_character_bytes(std::string_view text) noexcept;

/// Overlong forms and surrogates are invalid. NUL is valid.
bool is_utf8(std::string_view text) noexcept;

/// `code_point` must be U+10FFFF at most.
std::string encode_utf8(unsigned code_point);

/// Returns the bytes to search for in order to find `text` in a file of UTF-16 or UTF-32, in either
/// byte order. Zero bytes at the ends are left out, so ASCII has only two such forms. Text that is
/// not valid UTF-8 has none.
std::set<std::string> wide_encodings_of(std::string_view text);

/// Whether the byte is the second, third or fourth of a character, so that no cut may precede it.
constexpr bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

/// Returns the offset at which the character that holds byte `at` starts. `at` must lie in `text`.
inline std::size_t start_of_character(std::string_view text, std::size_t at) {
  while (at > 0 && is_continuation_byte(text[at])) --at;
  return at;
}

/// Calls `on_character` with the bytes of each character. Nothing is validated: in invalid text, a
/// piece is any byte with all the continuation bytes that follow it.
template <typename OnCharacter>
void for_each_character(std::string_view text, OnCharacter on_character) {
  while (!text.empty()) {
    std::size_t bytes = 1;
    while (bytes < text.size() && is_continuation_byte(text[bytes])) ++bytes;
    on_character(text.substr(0, bytes));
    text.remove_prefix(bytes);
  }
}

/// Cuts `text` between characters, into pieces of at most `bytes_max`, which must be 4 or more. The
/// pieces point into `text`. Empty text has none.
std::vector<std::string_view> split_utf8(std::string_view text, std::size_t bytes_max);

}  // namespace waypost::store
