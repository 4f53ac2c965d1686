#pragma once

#include <cstdint>
#include <string_view>

namespace waypost::store {

enum class Secrecy : std::uint8_t {
  none,
  /// Any other variable that ends in `_KEY`. Only what looks random counts.
  if_random,
  /// Such as `token`, which in this field is more often a piece of text.
  by_value,
  certain,
};

/// It goes by a name's last words, so `tokenizer`, `max_new_tokens` and `api_key_file` are none.
Secrecy secrecy_of(std::string_view name);

/// It has 16 letters and digits in a row, of both kinds, and is no path or sentence.
bool looks_random(std::string_view value);

/// Whether a value of such a name is to be masked. A reference such as `${HF_TOKEN}` never is.
bool is_secret_value(std::string_view value, Secrecy secrecy);

}  // namespace waypost::store
