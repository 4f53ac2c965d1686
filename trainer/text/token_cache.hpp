// Keeps a data file's tokens on disk, so that any example can be read without the others in memory,
// and a large file is tokenized only once. A folder of tokens has three files: `tokens`, `records`
// with each example's offsets, and `notes.json` with the counts, the hashes and the writer's
// metadata.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "store/base/files.hpp"
#include "store/base/json.hpp"
#include "store/base/temp_files.hpp"
#include "trainer/text/tokens.hpp"

namespace waypost::trainer {

/// The index of a record's first token, and of the first that the model learns to predict. A record
/// ends where the next begins.
struct RecordOffsets {
  std::int64_t first = 0;
  std::int64_t first_learned = 0;
};

/// Fills an existing, empty folder with tokens. The folder is unusable until `finish` has returned.
class TokenWriter {
 public:
  /// A token takes two bytes if `vocabulary_size` is 65,536 at most, and else four.
  TokenWriter(const Path& folder, std::size_t vocabulary_size);

  /// Appends tokens of plain text, which belong to no record.
  void add(std::span<const Token> tokens);
  /// Appends one example: the tokens that the model is given, and then those that it learns.
  void add_record(std::span<const Token> given, std::span<const Token> learned);
  /// Syncs and publishes the files. `notes` is the metadata that `TokenFile::notes` returns.
  void finish(Json notes);

 private:
  Path folder_;
  std::size_t token_bytes_;
  store::TempFile tokens_;
  store::TempFile records_;
};

/// Reads a folder that a `TokenWriter` has filled. It holds the files open, so it goes on working
/// after the folder is removed. One thread at a time may use it.
class TokenFile {
 public:
  /// Reads the files through once, and throws `damaged` unless they match their hashes.
  explicit TokenFile(const Path& folder);

  [[nodiscard]] const Json& notes() const { return notes_; }
  [[nodiscard]] std::int64_t token_count() const { return token_count_; }
  [[nodiscard]] std::int64_t record_count() const { return record_count_; }

  /// Returns the tokens from `first` up to, and not including, `end`.
  [[nodiscard]] std::vector<std::int64_t> tokens(std::int64_t first, std::int64_t end) const;
  /// For the index `record_count()`, both offsets are the end of the tokens.
  [[nodiscard]] RecordOffsets record(std::int64_t index) const;

 private:
  [[nodiscard]] std::string read(const store::File& file, std::size_t item_bytes,
                                 std::int64_t first, std::int64_t end) const;

  Path folder_;
  Json notes_;
  std::size_t token_bytes_;
  std::int64_t token_count_;
  std::int64_t record_count_;
  store::File tokens_;
  store::File records_;
};

/// Identifies one tokenization of one file.
struct TokenSource {
  Path file;
  /// Everything else that the tokens depend on, such as the tokenizer's hash. It is part of the
  /// key.
  std::string recipe;
  /// The cache's folder. Empty means `$XDG_CACHE_HOME/waypost/tokens`.
  Path cache;
};

/// Returns the file's tokens, from the cache or else by calling `write`, which must fill the folder
/// with a `TokenWriter`. The tokens of a file of 16 MiB or more are cached, and found again while
/// its path, size and time of change stay the same. Only their owner can read them. Several
/// processes may call this at once. `notify` is called with a message for the user before long
/// work.
TokenFile tokens_of(const TokenSource& source, const std::function<void(const Path& folder)>& write,
                    const std::function<void(const std::string&)>& notify);

}  // namespace waypost::trainer
