#pragma once

#include <functional>
#include <span>
#include <string>

#include "store/base/files.hpp"
#include "store/base/json.hpp"
#include "store/base/temp_files.hpp"
#include "trainer/text/tokens.hpp"

// A data file's tokens lie in files of their own, so that any example can be read without the
// others in memory.
namespace waypost::trainer {

/// Where a record's tokens begin, and the first of them that is learned.
struct RecordPlace {
  std::int64_t first = 0;
  std::int64_t first_learned = 0;
};

class TokenWriter {
 public:
  /// Tokens below 65,536 take two bytes, if `vocabulary_size` says that all are.
  TokenWriter(const store::Path& folder, std::size_t vocabulary_size);

  void add(std::span<const Token> tokens);
  void add_record(std::span<const Token> given, std::span<const Token> learned);
  void finish(store::Json notes);

 private:
  store::Path folder_;
  std::size_t token_bytes_;
  store::TempFile tokens_;
  store::TempFile records_;
};

/// For one thread at a time. It works on after its folder is removed.
class TokenFile {
 public:
  /// Throws `damaged` unless the files match their hashes.
  explicit TokenFile(const store::Path& folder);

  [[nodiscard]] const store::Json& notes() const { return notes_; }
  [[nodiscard]] std::int64_t token_count() const { return token_count_; }
  [[nodiscard]] std::int64_t record_count() const { return record_count_; }

  [[nodiscard]] std::vector<std::int64_t> tokens(std::int64_t first, std::int64_t end) const;
  /// One past the last record, it gives the end of the tokens.
  [[nodiscard]] RecordPlace record(std::int64_t index) const;

 private:
  [[nodiscard]] std::string read(const store::File& file, std::size_t item_bytes,
                                 std::int64_t first, std::int64_t end) const;

  store::Path folder_;
  store::Json notes_;
  std::size_t token_bytes_;
  std::int64_t token_count_;
  std::int64_t record_count_;
  store::File tokens_;
  store::File records_;
};

struct TokenSource {
  store::Path file;
  /// All else that the tokens depend on.
  std::string recipe;
  /// Empty for `$XDG_CACHE_HOME/waypost/tokens`.
  store::Path cache;
};

/// Calls `write(folder)` to fill a `TokenWriter`. The tokens of a file of 16 MiB or more are kept
/// in the cache, and found again while its path, size and time of change stay the same. Only
/// their owner can read them.
TokenFile tokens_of(const TokenSource& source,
                    const std::function<void(const store::Path& folder)>& write,
                    const std::function<void(const std::string&)>& note);

}  // namespace waypost::trainer
