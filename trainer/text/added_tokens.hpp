// Finds a tokenizer's added tokens, such as `<|endoftext|>`, in a text. They are never split, and
// no merge crosses them.
#pragma once

#include <bitset>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "trainer/text/tokenizer_parts.hpp"
#include "trainer/text/tokens.hpp"

namespace waypost::trainer {

/// Added tokens that are searched for together. The leftmost match wins, and then the longest.
class AddedTokens {
 public:
  /// `entry` is from the file's `added_tokens`, and `text` is what to look for, which is not empty.
  void add(const std::string& text, const Json& entry);

  /// Goes through `text`, which lies at `place`, and passes on its added tokens and the pieces
  /// between them that are not empty.
  void split(std::string_view text, PiecePlace place, const std::function<void(Token)>& on_token,
             const std::function<void(std::string_view, PiecePlace)>& on_piece) const;

 private:
  /// A token with the file's options `lstrip`, `rstrip` and `single_word`.
  struct Added {
    Token token = 0;
    bool strips_left = false;
    bool strips_right = false;
    bool is_single_word = false;
  };

  /// Returns the longest of the tokens that `text` starts with, or empty text.
  [[nodiscard]] std::string_view longest_at(std::string_view text) const;

  std::map<std::string, Added, std::less<>> by_text_;
  std::set<std::size_t, std::greater<>> lengths_;
  std::bitset<256> first_bytes_;
  Pattern word_{R"(\A[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])"};
  Pattern spaces_{R"(\A\s+)"};
};

}  // namespace waypost::trainer
