// Divides a file of tokens (token_cache.hpp) into the rows of a batch. Plain text is cut into
// windows, and records are taken one to a row or packed. program/token_datasets.hpp makes tensors
// of the rows. A checkpoint's position counts rows, so no rule here may change under it.
#pragma once

#include <memory>
#include <vector>

#include "trainer/text/token_cache.hpp"

namespace waypost::trainer {

struct RowCounts {
  std::int64_t examples = 0;
  std::int64_t tokens = 0;
  /// The tokens that the loss counts.
  std::int64_t learned = 0;
  /// The tokens of the longest row.
  std::int64_t longest = 0;
};

/// All rows that share a file are for one thread at a time.
class TokenRows {
 public:
  virtual ~TokenRows() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  /// Returns a row's examples. There is one, unless the rows are packed.
  [[nodiscard]] virtual std::vector<TokenExample> row(std::int64_t index) const = 0;
  [[nodiscard]] virtual bool is_packed() const { return false; }
  /// Counts over all rows. For records, this reads them all.
  [[nodiscard]] virtual RowCounts count() const;
};

struct WindowPlan {
  /// The part of the file's tokens that the windows stay in.
  std::int64_t first = 0;
  std::int64_t end = 0;
  /// The tokens in a window, of which all but the first are predicted.
  std::int64_t length = 2;
  /// The distance from one window's start to the next one's.
  std::int64_t stride = 1;
  /// A window that `end` cuts short is kept if it still has this many tokens.
  std::int64_t length_min = 2;
  /// If this is not empty, it maps each of the file's tokens to the model's token.
  Tokens renumbering{};
};

std::shared_ptr<const TokenRows> windows_of(std::shared_ptr<const TokenFile> file, WindowPlan plan);

/// Which of a file's records are held out. A group of records counts as one here.
struct RecordSplit {
  /// The number of held-out records, which may be none or all.
  std::int64_t held_out = 0;
  /// With true, the last records are held out. Otherwise the file is cut into `held_out` equal
  /// parts and one record is drawn from each, in a way that depends only on the two counts.
  bool is_at_end = false;
};

enum class Part : std::uint8_t { training, held_out };

/// Returns one part's records, one to a row, in the file's order.
std::shared_ptr<const TokenRows> records_of(std::shared_ptr<const TokenFile> file,
                                            RecordSplit split, Part part);

/// Packs one part's records into rows of `capacity` tokens at most, which no record may exceed.
/// Which records share a row depends only on their lengths. The rows are in the order of their
/// first records.
std::shared_ptr<const TokenRows> packed_records_of(std::shared_ptr<const TokenFile> file,
                                                   RecordSplit split, Part part,
                                                   std::int64_t capacity);

}  // namespace waypost::trainer
