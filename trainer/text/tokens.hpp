// The types that all of trainer/text/ shares. This folder turns a user's data file into tokens on
// disk, and does not use LibTorch. Start reading at data_files.hpp.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "store/base/utf8.hpp"

namespace waypost::trainer {

/// A token's id in the tokenizer's vocabulary.
using Token = std::int32_t;
using Tokens = std::vector<Token>;

/// One example of training, with its loss mask.
struct TokenExample {
  /// The very first token is never learned, since there is nothing to predict it from.
  void append(const Tokens& more, bool are_learned) {
    tokens.insert(tokens.end(), more.begin(), more.end());
    is_learned.resize(tokens.size(), are_learned ? 1 : 0);
    if (!tokens.empty()) is_learned.front() = 0;
  }

  void cut_to(std::size_t length) {
    tokens.resize(std::min(length, tokens.size()));
    is_learned.resize(tokens.size());
  }

  [[nodiscard]] std::int64_t learned_count() const { return std::ranges::count(is_learned, 1); }

  Tokens tokens;
  /// For each token, 1 if the loss counts its prediction, and else 0.
  std::vector<char> is_learned;
};

/// A carriage return is missing because the text reader has already replaced it.
inline bool is_whitespace(char character) {
  return character == ' ' || character == '\n' || character == '\t';
}

using store::for_each_character;

}  // namespace waypost::trainer
