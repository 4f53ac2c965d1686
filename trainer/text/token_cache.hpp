// Keeps a data file's tokens on disk, so that any example can be read without the others in memory,
// and a large file is tokenized only once. A folder of tokens has four files: `tokens`, `mask`
// with a byte for each token of a record, `records` with the offset of each record's end, and
// `notes.json` with the counts, the hashes and the writer's metadata.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "store/base/files.hpp"
#include "store/base/json.hpp"
#include "store/base/temp_files.hpp"
#include "trainer/text/data_source.hpp"
#include "trainer/text/tokens.hpp"

namespace waypost::trainer {

/// Fills an existing, empty folder with tokens. The folder is unusable until `finish` has returned.
class TokenWriter {
 public:
  /// A token takes two bytes if `vocabulary_size` is 65,536 at most, and else four.
  TokenWriter(const Path& folder, std::size_t vocabulary_size);

  /// Appends tokens of plain text, which belong to no record.
  void add(std::span<const Token> tokens);
  /// Appends one example. A folder holds either records or plain text. With `joins_group`, the
  /// example must not be parted from the one before, as the replies of one conversation must not.
  void add_record(const TokenExample& example, bool joins_group);
  /// Syncs and publishes the files. `notes` is the metadata that `TokenFile::notes` returns.
  void finish(Json notes);

 private:
  Path folder_;
  std::size_t token_bytes_;
  store::TempFile tokens_;
  store::TempFile mask_;
  store::TempFile records_;
  /// For each record, `+` if it joins the group before it, and else `.`.
  std::string groups_;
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
  [[nodiscard]] Tokens tokens(std::int64_t first, std::int64_t end) const;
  [[nodiscard]] TokenExample record(std::int64_t index) const;
  /// Returns the number of groups of records. Most records are a group by themselves.
  [[nodiscard]] std::int64_t group_count() const;
  /// Returns the first record of each group and then the count of records, or nothing if every
  /// record is a group.
  [[nodiscard]] std::vector<std::int64_t> group_starts() const;
  /// Returns the number of tokens in each record.
  [[nodiscard]] std::vector<std::int64_t> record_lengths() const;

 private:
  [[nodiscard]] std::string read(const store::File& file, std::size_t item_bytes,
                                 std::int64_t first, std::int64_t end) const;

  Path folder_;
  Json notes_;
  std::size_t token_bytes_;
  std::int64_t token_count_;
  std::int64_t record_count_;
  store::File tokens_;
  store::File mask_;
  store::File records_;
};

/// Identifies one tokenization of some files.
struct TokenSource {
  DataSource data;
  /// Everything else that the tokens depend on, such as the tokenizer's hash. It is part of the
  /// key.
  std::string recipe;
  /// The cache's folder. Empty means `$XDG_CACHE_HOME/waypost/tokens`.
  Path cache;
  /// With true, cached tokens are used, but the cache is left as it is.
  bool is_read_only = false;
};

/// Returns the files' tokens, from the cache or else by calling `write`, which must fill the folder
/// with a `TokenWriter`. The tokens of 16 MiB of files or more are cached, and found again while
/// the paths, sizes and times of change stay the same. Only their owner can read them. Several
/// processes may call this at once. `notify` is called with a message for the user before long
/// work.
TokenFile tokens_of(const TokenSource& source, const std::function<void(const Path& folder)>& write,
                    const std::function<void(const std::string&)>& notify);

}  // namespace waypost::trainer
