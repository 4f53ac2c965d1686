// Tokenizes a text that is too large to hold in memory. data_files.hpp uses this for plain text.
#pragma once

#include <string>

#include "trainer/text/tokenizer.hpp"

namespace waypost::trainer {

/// Encodes a text that comes in pieces, with the tokens that it would have as a whole, in time that
/// is linear in its length. It cuts only between two words, or where no merge can cross, and only
/// if the text around gives the same tokens whether it is cut or not. A text with no such place in
/// 16 MiB is cut anyway.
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
  PiecePlace place_ = PiecePlace::first;
  /// The size of the pending text when the last search for a cut had ended.
  std::size_t searched_bytes_ = 0;
  /// Inside such a run, the tokens may depend on where it begins or ends, however far that is.
  Pattern one_run_{R"(\A(?:\s++|\p{N}++|\p{M}++|(.)\1*+)\z)"};
};

}  // namespace waypost::trainer
