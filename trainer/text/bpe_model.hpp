// Byte-pair encoding of single words: the `model` part of a Hugging Face `tokenizer.json`.
// tokenizer.hpp cuts a text into words, and calls this for each.
#pragma once

#include <string>
#include <unordered_map>

#include "store/base/json.hpp"
#include "trainer/text/tokens.hpp"

namespace waypost::trainer {

/// A vocabulary and its ranked merges. Encoding fills a cache of words, so only one thread at a
/// time may use even a const object.
class BpeModel {
 public:
  /// A word starts as one token for each byte if `is_byte_level`, and else for each character.
  /// Throws `invalid` for a bad id, or a merge of tokens that the vocabulary lacks.
  BpeModel(const Json& model, bool is_byte_level);

  /// Appends the word's tokens. A model by characters throws `invalid` for a character that it
  /// lacks, unless it has a token for the unknown.
  void encode(std::string_view word, Tokens& tokens) const;
  /// Returns the bytes that each token stands for, indexed by token.
  [[nodiscard]] std::vector<std::string> bytes_by_token() const;

 private:
  struct Merge {
    std::int32_t rank = 0;
    Token result = 0;
  };

  void read_merges(const Json& merges, const Json& vocabulary);
  /// Returns the word's tokens before any merge.
  [[nodiscard]] Tokens first_symbols(std::string_view word) const;
  [[nodiscard]] Tokens merged(Tokens symbols) const;

  bool is_byte_level_;
  /// The file's `ignore_merges`: a word that is in the vocabulary is one token.
  bool takes_whole_words_;
  /// The vocabulary, by each token's bytes.
  std::unordered_map<std::string, Token> tokens_;
  /// The key has the pair's two tokens in its halves.
  std::unordered_map<std::uint64_t, Merge> merges_;
  std::optional<Token> unknown_;
  mutable std::unordered_map<std::string, Tokens> word_cache_;
};

/// Reads a token's id from a file. Throws `invalid` unless it is from 0 to 16,777,215.
Token token_from(const Json& id);

}  // namespace waypost::trainer
