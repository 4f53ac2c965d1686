// Byte-pair encoding of single words: the `model` part of a Hugging Face `tokenizer.json`.
// tokenizer.hpp cuts a text into words, and calls this for each.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "store/base/json.hpp"
#include "trainer/text/tokens.hpp"

namespace waypost::trainer {

/// Is called with tokens that are valid only during the call.
using TokenSink = std::function<void(std::span<const Token>)>;

/// A vocabulary and its ranked merges. Encoding fills a cache of words, so only one thread at a
/// time may use even a const object.
class BpeModel {
 public:
  /// A word starts as one token for each byte if `is_byte_level`, and else for each character.
  /// Throws `invalid` for another kind of model, a bad id, or a merge of tokens that the
  /// vocabulary lacks.
  BpeModel(const Json& model, bool is_byte_level);

  /// Gives the word's tokens in one or more runs, between which no merge is possible. A model by
  /// characters throws `invalid` for a character that it lacks, unless it has tokens for that
  /// character's bytes or for the unknown.
  void encode(std::string_view word, const TokenSink& on_run) const;
  /// Returns each token's bytes, or for a model by characters its entry in the vocabulary.
  [[nodiscard]] std::vector<std::string> bytes_by_token() const;

 private:
  struct Merge {
    std::int32_t rank = 0;
    Token result = 0;
  };

  void read_merges(const Json& merges, const Json& vocabulary);
  /// Notes that a merge of these two entries of the vocabulary crosses the border between them.
  void note_border(const std::string& left, const std::string& right);
  /// These return the word's tokens before any merge.
  [[nodiscard]] Tokens symbols_of_bytes(std::string_view word) const;
  [[nodiscard]] Tokens symbols_of_characters(std::string_view word) const;
  /// Returns how many of the symbols come before the first border that no merge can cross.
  [[nodiscard]] std::size_t length_of_run(std::span<const Token> symbols) const;
  [[nodiscard]] std::optional<Token> find(std::string_view entry) const;
  [[nodiscard]] Tokens merged(Tokens symbols) const;

  bool is_byte_level_;
  /// The file's `ignore_merges`: a word that is in the vocabulary is one token.
  bool takes_whole_words_;
  /// The vocabulary, by each token's bytes.
  std::unordered_map<std::string, Token> tokens_;
  /// The key has the pair's two tokens in its halves.
  std::unordered_map<std::uint64_t, Merge> merges_;
  /// For a model by characters, the pairs of neighbours that some merge crosses. Without a
  /// pre-tokenizer a whole text is one word, and it is merged in parts between the other pairs.
  /// There is no set if the tokens for bytes or for the unknown are merged too.
  std::optional<std::unordered_set<std::uint64_t>> joined_neighbours_;
  /// The tokens such as `<0x0A>`, by their bytes, if the file has `byte_fallback`.
  std::array<std::optional<Token>, 256> fallbacks_;
  std::optional<Token> unknown_;
  /// The file's `fuse_unk`: unknown characters in a row are one token.
  bool fuses_unknown_;
  /// The key is a word's bytes or, for a model by characters, the bytes of a run's symbols.
  mutable std::unordered_map<std::string, Tokens> word_cache_;
};

/// Returns the byte that an entry such as `<0x0A>` stands for, or nothing for any other entry.
std::optional<char> fallback_byte_of(std::string_view entry);

/// Reads a token's id from a file. Throws `invalid` unless it is from 0 to 16,777,215.
Token token_from(const Json& id);

}  // namespace waypost::trainer
