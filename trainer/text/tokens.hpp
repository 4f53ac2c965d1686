// The types that all of trainer/text/ shares. This folder turns a user's data file into tokens on
// disk, and does not use LibTorch. Start reading at data_files.hpp.
#pragma once

#include <cstdint>
#include <vector>

#include "store/base/utf8.hpp"

namespace waypost::trainer {

/// A token's id in the tokenizer's vocabulary.
using Token = std::int32_t;
using Tokens = std::vector<Token>;

/// A carriage return is missing because the text reader has already replaced it.
inline bool is_whitespace(char character) {
  return character == ' ' || character == '\n' || character == '\t';
}

using store::for_each_character;

}  // namespace waypost::trainer
