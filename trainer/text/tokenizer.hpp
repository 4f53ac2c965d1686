// Encodes text as Hugging Face's `tokenizers` library does, from the same `tokenizer.json`. The
// text goes through these parts in turn: the added tokens that are matched as they are written
// (added_tokens.hpp), normalizer.hpp, the other added tokens, pre_tokenizer.hpp and bpe_model.hpp.
// A part of the file that is not supported is refused, never ignored.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trainer/text/added_tokens.hpp"
#include "trainer/text/bpe_model.hpp"
#include "trainer/text/normalizer.hpp"
#include "trainer/text/pre_tokenizer.hpp"

namespace waypost::trainer {

/// A BPE tokenizer, over bytes or over characters. All text that it is given must be valid UTF-8.
/// One thread at a time may use it.
class Tokenizer {
 public:
  /// Throws `invalid`, naming the part of the file that is not supported, or if the vocabulary is
  /// larger than the model's. Added tokens beyond that are refused only when a text has them, since
  /// Gemma 3's text models come with one for images.
  explicit Tokenizer(const Json& file,
                     std::size_t model_tokens = std::numeric_limits<std::size_t>::max());

  /// Returns the text's tokens, without the `opening` and the `closing`. Text that follows other
  /// text, as a completion does its prompt, is at the place `continued`.
  [[nodiscard]] Tokens encode(std::string_view text, PiecePlace place = PiecePlace::first) const;
  /// Gives the same tokens in runs, between which no merge is possible.
  void encode(std::string_view text, PiecePlace place, const TokenSink& on_run) const;
  /// These return the tokens that the file puts before and after each text, such as a BOS token.
  [[nodiscard]] const Tokens& opening() const { return opening_; }
  [[nodiscard]] const Tokens& closing() const { return closing_; }
  /// These return the same, or no tokens if `text` already begins or ends with them.
  [[nodiscard]] Tokens opening_for(std::string_view text) const;
  [[nodiscard]] Tokens closing_for(std::string_view text) const;
  /// Whether `text` ends in the token's bytes, not counting whitespace after them.
  [[nodiscard]] bool ends_in(std::string_view text, Token token) const;

  /// Returns the token's bytes, which need not be whole characters. An unknown token has none.
  [[nodiscard]] std::string_view token_bytes(Token token) const;
  /// Returns the same for the first token of a text or of a reply, which loses the space that
  /// SentencePiece's tokenizers put there.
  [[nodiscard]] std::string_view first_token_bytes(Token token) const;
  /// Returns the added token, such as `<|endoftext|>`, that has exactly this text.
  [[nodiscard]] std::optional<Token> added_token(const std::string& text) const;
  /// Returns one more than the highest token that `encode` can give.
  [[nodiscard]] std::size_t size() const { return std::min(token_bytes_.size(), model_tokens_); }

 private:
  void read_template(const Json& step);
  void read_added(const Json& entry);
  /// Applies one step of the decoder to `token_bytes_`.
  void read_decoder(const Json& step);
  /// Returns the token's entry in `token_bytes_`, which grows to hold it.
  std::string& bytes_entry(Token token);

  std::size_t model_tokens_;
  AddedTokens raw_added_;
  Normalizer normalizer_;
  AddedTokens normalized_added_;
  PreTokenizer pre_tokenizer_;
  BpeModel model_;
  Tokens opening_;
  Tokens closing_;
  std::map<std::string, Token> added_by_text_;
  std::vector<std::string> token_bytes_;
  bool strips_first_space_ = false;
};

/// Returns the `tokenizer.json` of a tokenizer whose tokens are these characters, in their order.
Json character_tokenizer(std::string_view alphabet);

}  // namespace waypost::trainer
