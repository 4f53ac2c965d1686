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

/// Hugging Face's `tokenizer.json`, if it is byte-level BPE or one of `character_tokenizer`'s.
/// Text is valid UTF-8. For one thread at a time.
class Tokenizer {
 public:
  /// Throws `invalid`, naming the part that it cannot follow.
  explicit Tokenizer(const store::Json& file);

  /// Without the tokens that the file puts before and after each text.
  [[nodiscard]] Tokens encode(std::string_view text) const;
  [[nodiscard]] const Tokens& opening() const { return opening_; }
  [[nodiscard]] const Tokens& closing() const { return closing_; }
  /// The same for one text. Each is empty if the text has it already, not counting white space.
  [[nodiscard]] Tokens opening_for(std::string_view text) const;
  [[nodiscard]] Tokens closing_for(std::string_view text) const;
  [[nodiscard]] bool ends_in(std::string_view text, Token token) const;

  /// Its bytes, which need not be whole characters. Empty for a token that the file lacks.
  [[nodiscard]] std::string_view spelling(Token token) const;
  [[nodiscard]] std::optional<Token> added_token(const std::string& text) const;
  /// One more than the highest token.
  [[nodiscard]] std::size_t size() const { return spellings_.size(); }

 private:
  struct Added {
    Token token = 0;
    bool strips_left = false;
    bool strips_right = false;
    bool is_single_word = false;
  };

  /// Added tokens that are looked for together.
  struct Round {
    /// The longest that `text` starts with, if any.
    [[nodiscard]] std::string_view longest_at(std::string_view text) const;

    std::set<std::string, std::less<>> texts;
    std::set<std::size_t, std::greater<>> lengths;
    std::bitset<256> first_bytes;
  };

  /// One pre-tokenizer. What its pattern matches and what lies between are words of their own.
  struct Splitter {
    std::optional<Pattern> pattern;
    bool adds_space = false;
    bool keeps_matches = true;
    bool keeps_rest = true;
  };

  void read_added(const store::Json& list);
  void read_splitters(const store::Json& part);
  void read_template(const store::Json& part);
  void take_added(std::string_view text, std::size_t round, Tokens& tokens) const;
  void split(std::string_view text, std::size_t level, Tokens& tokens) const;

  BpeModel pairs_;
  std::vector<std::string> spellings_;
  std::map<std::string, Added, std::less<>> added_;
  /// Those that are not `normalized`, and then the others.
  std::vector<Round> rounds_;
  Pattern word_{R"(\A[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])"};
  Pattern spaces_{R"(\A\s+)"};
  std::vector<Splitter> splitters_;
  Tokens opening_;
  Tokens closing_;
};

/// The file of a tokenizer whose tokens are these characters, in their order.
store::Json character_tokenizer(std::string_view alphabet);

}  // namespace waypost::trainer
