// Turns a user's data, of any size, into tokens on disk. This is the entry point of trainer/text/:
// it reads the text with data_source.hpp, has records.hpp, example_fields.hpp and token_fields.hpp
// find the examples, encodes them with tokenizer.hpp, and writes them with token_cache.hpp.
//
// Both functions fill `folder` for a `TokenFile`, whose metadata then has the `hash` of the data's
// text. They throw `invalid`, with the file and the line, for what they cannot read.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "trainer/text/example_fields.hpp"
#include "trainer/text/token_cache.hpp"
#include "trainer/text/tokenizer.hpp"

namespace waypost::trainer {

/// Is called between blocks of the file. It may throw, to cancel the work.
using CancelCheck = std::function<void()>;

/// Writes one token for each character, numbering the characters as they first appear. The
/// metadata's `alphabet` has them in that order.
void write_characters(const DataSource& data, const Path& folder,
                      const CancelCheck& check_cancelled);

/// The version of the rules by which a file becomes examples. A run keeps the version that it began
/// with, and docs/reference/trainer.md says how version 1 differs.
inline constexpr std::int64_t newest_data_version = 2;

/// The settings that decide which tokens a file becomes.
struct Tokenizing {
  /// `text`, `jsonl`, or `auto`, which goes by the file's name and else by its first line.
  std::string format = "auto";
  FieldNames fields{};
  /// The tokens that end a completion. The first is added to each completion that ends in none of
  /// them.
  Tokens end_tokens{};
  /// The most tokens in a record.
  std::int64_t context = 0;
  /// Whether a longer record is cut, or left out if none of its completion would remain. Otherwise
  /// it is refused.
  bool cuts = false;
  std::int64_t version = newest_data_version;
  /// The number of tokens that the model has, which may be more than its tokenizer's.
  std::size_t vocabulary_size = 0;
};

/// Plain text becomes one run of tokens, with an end token between two files. JSON Lines or a JSON
/// array becomes one record for each object. The metadata says which, in `has_records`. For records
/// it also has the tokens of the `longest`, the names of the `unused_fields`, and how many were
/// `cut`, were `left_out` for their length, were `unlabelled`, and had an `empty` completion.
void write_tokens(const DataSource& data, const Path& folder, const Tokenizer& tokenizer,
                  const Tokenizing& how, const CancelCheck& check_cancelled);

}  // namespace waypost::trainer
