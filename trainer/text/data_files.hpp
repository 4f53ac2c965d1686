#pragma once

#include <functional>
#include <optional>
#include <string>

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

struct Tokenizing {
  /// `text`, `jsonl`, or `auto`, which goes by the file's name and else by its first line.
  std::string format = "auto";
  std::string prompt_field = "prompt";
  std::string completion_field = "completion";
  /// Ends each completion.
  std::optional<Token> end_token{};
  /// A longer record is cut, or left out if none of its completion would remain.
  std::int64_t context = 0;
};

/// Plain text becomes one run of tokens, and JSON Lines a record for each line, which may have
/// 64 MiB. Notes `has_records`, and how many of them were `cut` and `left_out`.
void write_tokens(const store::Path& file, const store::Path& folder, const Tokenizer& tokenizer,
                  const Tokenizing& how, const KeepGoing& keep_going);

}  // namespace waypost::trainer
