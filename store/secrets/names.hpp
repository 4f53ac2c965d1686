#pragma once

#include <cstdint>
#include <string_view>

namespace waypost::store {

/// How strongly a name says that its value is a secret, from the weakest to the strongest.
enum class SecretLikelihood : std::uint8_t {
  none,
  /// It has a word such as `key` or `token` somewhere, as `mistral_key` does. Only a long and
  /// random value counts.
  if_random,
  /// It has a word such as `password` before its end, as `PASSWORD_DB` does. A shorter value counts
  /// too, if it mixes letters, digits and signs as a generated one does.
  if_generated,
  /// It ends in a word such as `token`, which in this field is more often a piece of text. Any
  /// value counts that is not a word or a number.
  by_value,
  /// It ends in words such as `password` or `api_key`.
  certain,
};

/// It goes by whole words in any case, so `tokenizer` and `max_new_tokens` are none.
SecretLikelihood secret_likelihood_of(std::string_view name);

/// It has 16 letters and digits in a row, of both kinds, and is no path or sentence.
bool looks_random(std::string_view value);

/// Whether a value of such a name is to be masked. A reference such as `${HF_TOKEN}` never is.
bool is_secret_value(std::string_view value, SecretLikelihood likelihood);

/// Whether a value that is masked may well be ordinary text, such as `assistant_1` under the name
/// `role_token`, or would be found by chance, as a short number is. It keeps no file from leaving.
bool is_doubtful(std::string_view value, SecretLikelihood likelihood);

}  // namespace waypost::store
