#pragma once

#include <functional>
#include <optional>
#include <string>

#include "trainer/text/example_fields.hpp"
#include "trainer/text/token_cache.hpp"
#include "trainer/text/tokenizer.hpp"

// From a user's data file, of any size, to tokens. Each notes the `hash` of the file's text, and
// throws `invalid`, with the line, for what it cannot read.
namespace waypost::trainer {

/// Called now and then. It may throw, to give up.
using KeepGoing = std::function<void()>;

/// A token for each different character, numbered as they first appear. Notes that `alphabet`.
void write_characters(const store::Path& file, const store::Path& folder,
                      const KeepGoing& keep_going);

/// The rules by which a file becomes examples. A run keeps the version that it began with, and
/// docs/trainer.md says how version 1 differs.
inline constexpr std::int64_t newest_data_version = 2;

struct Tokenizing {
  /// `text`, `jsonl`, or `auto`, which goes by the file's name and else by its first line.
  std::string format = "auto";
  FieldNames fields{};
  /// The first is added to each completion that ends in none of them.
  Tokens end_tokens{};
  /// The most tokens in a record.
  std::int64_t context = 0;
  /// Whether a longer record is cut, or left out if none of its completion would remain. Otherwise
  /// it is refused.
  bool cuts = false;
  std::int64_t version = newest_data_version;
};

/// Plain text becomes one run of tokens, and JSON Lines or a JSON array a record for each object.
/// Notes `has_records`, the tokens of the `longest`, and how many were `cut`, were `left_out`, and
/// had an `empty` completion.
void write_tokens(const store::Path& file, const store::Path& folder, const Tokenizer& tokenizer,
                  const Tokenizing& how, const KeepGoing& keep_going);

}  // namespace waypost::trainer
