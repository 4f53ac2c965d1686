#pragma once

#include <string>

#include "trainer/text/tokenizer.hpp"

namespace waypost::trainer {

/// Encodes a text that comes in pieces, with the tokens that it would have as a whole. It cuts
/// only where the text around gives the same tokens whether it is cut or not. A text with no such
/// place in 16 MiB is cut anyway.
class StreamEncoder {
 public:
  explicit StreamEncoder(const Tokenizer& tokenizer) : tokenizer_(&tokenizer) {}

  /// Returns the tokens that no later text can change.
  Tokens add(std::string_view text);
  Tokens finish() { return take(pending_.size()); }

 private:
  Tokens take(std::size_t bytes);
  [[nodiscard]] std::size_t start_of_character(std::size_t at) const;
  [[nodiscard]] bool is_safe_cut(std::size_t at) const;

  const Tokenizer* tokenizer_;
  std::string pending_;
};

}  // namespace waypost::trainer
