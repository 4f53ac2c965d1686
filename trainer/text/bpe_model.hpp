#pragma once

#include <string>
#include <unordered_map>

#include "store/base/json.hpp"
#include "trainer/text/tokens.hpp"

namespace waypost::trainer {

/// The `model` of a `tokenizer.json`: from one word to its tokens. For one thread at a time.
class BpeModel {
 public:
  /// Unless it is byte-level, each character is a token. Throws `invalid`.
  BpeModel(const store::Json& model, bool is_byte_level);

  void encode(std::string_view word, Tokens& tokens) const;
  /// By token, the bytes that it stands for.
  [[nodiscard]] std::vector<std::string> spellings() const;

 private:
  struct Merge {
    std::int32_t rank = 0;
    Token result = 0;
  };

  void read_merges(const store::Json& merges, const store::Json& vocabulary);
  [[nodiscard]] Tokens first_symbols(std::string_view word) const;
  [[nodiscard]] Tokens merged(Tokens symbols) const;

  bool is_byte_level_;
  bool takes_whole_words_;
  /// By their bytes.
  std::unordered_map<std::string, Token> tokens_;
  /// By the two tokens, in the halves of one number.
  std::unordered_map<std::uint64_t, Merge> merges_;
  std::optional<Token> unknown_;
  mutable std::unordered_map<std::string, Tokens> known_words_;
};

/// The id of a token in a file. Throws `invalid` unless it is from 0 to 16,777,215.
Token token_from(const store::Json& id);

}  // namespace waypost::trainer
