// Encodes text as Hugging Face's `tokenizers` library does, from the same `tokenizer.json`. Added
// tokens are found first, the pre-tokenizers cut the rest into words, and bpe_model.hpp encodes
// each word. A part of the file that is not supported is refused, never ignored. To support another
// pre-tokenizer, add a branch to `read_pre_tokenizers`.
#pragma once

#include <bitset>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/base/json.hpp"
#include "trainer/text/bpe_model.hpp"
#include "trainer/text/pattern.hpp"

namespace waypost::trainer {

/// A byte-level BPE tokenizer, or one that `character_tokenizer` describes. All text that it is
/// given must be valid UTF-8. One thread at a time may use it.
class Tokenizer {
 public:
  /// Throws `invalid`, naming the part of the file that is not supported.
  explicit Tokenizer(const Json& file);

  /// Returns the text's tokens, without the `opening` and the `closing`.
  [[nodiscard]] Tokens encode(std::string_view text) const;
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
  /// Returns the added token, such as `<|endoftext|>`, that has exactly this text.
  [[nodiscard]] std::optional<Token> added_token(const std::string& text) const;
  /// Returns one more than the highest token.
  [[nodiscard]] std::size_t size() const { return token_bytes_.size(); }

 private:
  /// An added token, with the file's options `lstrip`, `rstrip` and `single_word`.
  struct AddedToken {
    Token token = 0;
    bool strips_left = false;
    bool strips_right = false;
    bool is_single_word = false;
  };

  /// Added tokens that are searched for together.
  struct AddedGroup {
    /// Returns the longest of them that `text` starts with, or empty text.
    [[nodiscard]] std::string_view longest_at(std::string_view text) const;

    std::set<std::string, std::less<>> texts;
    std::set<std::size_t, std::greater<>> lengths;
    std::bitset<256> first_bytes;
  };

  /// One step of cutting text into words. Each match of the pattern is a word, and so is what lies
  /// between two matches, unless the flags drop one of these kinds.
  struct PreTokenizer {
    std::optional<Pattern> pattern;
    bool adds_space = false;
    bool keeps_matches = true;
    bool keeps_rest = true;
  };

  void read_added(const Json& list);
  void read_pre_tokenizers(const Json& part);
  void read_template(const Json& part);
  /// Appends the text's tokens: the added ones of this group, and the later groups' for the rest.
  void encode_with_added(std::string_view text, std::size_t group, Tokens& tokens) const;
  /// Appends the tokens of text that has no added token, using the pre-tokenizers from `level` on.
  void split(std::string_view text, std::size_t level, Tokens& tokens) const;

  BpeModel model_;
  std::vector<std::string> token_bytes_;
  std::map<std::string, AddedToken, std::less<>> added_;
  /// The added tokens that are not `normalized` come first, and then the others, as in the library.
  std::vector<AddedGroup> added_groups_;
  Pattern word_{R"(\A[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])"};
  Pattern spaces_{R"(\A\s+)"};
  std::vector<PreTokenizer> pre_tokenizers_;
  Tokens opening_;
  Tokens closing_;
};

/// Returns the `tokenizer.json` of a tokenizer whose tokens are these characters, in their order.
Json character_tokenizer(std::string_view alphabet);

}  // namespace waypost::trainer
