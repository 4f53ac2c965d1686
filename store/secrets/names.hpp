// Decides whether a name is a secret's, and whether a value under such a name is one. The two are
// weighed together, because `token` and `key` are everyday words in machine learning: the weaker
// the name, the more random the value must look. All functions are pure.
//
// To make another name count, or stop counting, add a word to one of the lists at the top of
// names.cpp. A new word must contain one of the parts in `end_of_secret_name` in assignments.cpp.
#pragma once

#include <cstdint>
#include <string_view>

namespace waypost::store {

/// How strongly a name says that its value is a secret, from the weakest to the strongest.
enum class SecretLikelihood : std::uint8_t {
  none,
  /// The name has a word such as `key` or `token` somewhere, as `mistral_key` does. Only a long and
  /// random value counts.
  if_random,
  /// The name has a word such as `password` before its end, as `PASSWORD_DB` does. A shorter value
  /// counts too, if it mixes letters, digits and signs as a generated one does.
  if_generated,
  /// The name ends in a word such as `token`, which more often means a piece of text. Any value
  /// counts that is not a word or a number.
  by_value,
  /// The name ends in words such as `password` or `api_key`.
  certain,
};

/// Goes by whole words, in any case or style, so `tokenizer` and `max_new_tokens` are `none`.
SecretLikelihood secret_likelihood_of(std::string_view name);

/// Whether the value has 16 letters or digits in a row, has both kinds, and is no path or sentence.
bool looks_random(std::string_view value);

/// Whether a value under such a name is to be masked. A reference such as `${HF_TOKEN}`, a path and
/// a word such as `true` never are.
bool is_secret_value(std::string_view value, SecretLikelihood likelihood);

/// Whether a value that is masked may well be ordinary text, such as `assistant_1` under the name
/// `role_token`, or would be found by chance, as a short number is. Such a value keeps no file from
/// leaving.
bool is_doubtful(std::string_view value, SecretLikelihood likelihood);

}  // namespace waypost::store
