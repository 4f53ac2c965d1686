// Presents a file of tokens (trainer/text/token_cache.hpp) as a `Dataset` for a `LanguageModel`:
// plain text as windows, and prompts with completions as one example for each record.
#pragma once

#include <memory>
#include <vector>

#include <waypost/trainer/data.hpp>

#include "trainer/text/token_cache.hpp"

namespace waypost::trainer {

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
  std::vector<std::int64_t> renumbering{};
};

std::unique_ptr<Dataset> windows_of(std::shared_ptr<const TokenFile> file, WindowPlan plan);

/// Which of a file's records are held out.
struct RecordSplit {
  /// The number of held-out records, which may be none or all.
  std::int64_t held_out = 0;
  /// With true, the last records are held out. Otherwise the file is cut into `held_out` equal
  /// parts and one record is drawn from each, in a way that depends only on the two counts.
  bool is_at_end = false;
};

enum class Part : std::uint8_t { training, held_out };

/// Returns one part's records, in the file's order. The loss covers only their completions.
std::unique_ptr<Dataset> records_of(std::shared_ptr<const TokenFile> file, RecordSplit split,
                                    Part part);

}  // namespace waypost::trainer
