// Tokenizes a text that is too large to hold in memory. data_files.hpp uses this for plain text.
#pragma once

#include <string>

#include "trainer/text/tokenizer.hpp"

namespace waypost::trainer {

/// Encodes a text that comes in pieces, with the tokens that it would have as a whole. It cuts
/// only where the text around gives the same tokens whether it is cut or not. A text with no such
/// place in 16 MiB is cut anyway.
class StreamEncoder {
 public:
  /// The tokenizer must outlive the encoder.
  explicit StreamEncoder(const Tokenizer& tokenizer) : tokenizer_(&tokenizer) {}

  /// Takes the next piece, and returns the tokens that no later text can change.
  Tokens add(std::string_view text);
  /// Returns the tokens of the rest.
  Tokens finish() { return take(pending_.size()); }

 private:
  /// Encodes and removes the first `bytes` of the pending text.
  Tokens take(std::size_t bytes);
  [[nodiscard]] bool is_safe_cut(std::size_t at) const;

  const Tokenizer* tokenizer_;
  std::string pending_;
};

}  // namespace waypost::trainer
