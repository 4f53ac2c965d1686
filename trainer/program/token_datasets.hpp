#pragma once

#include <memory>
#include <vector>

#include <waypost/trainer/data.hpp>

#include "trainer/text/token_cache.hpp"

// Tokens as the examples of a `LanguageModel`.
namespace waypost::trainer {

struct WindowPlan {
  /// The part of the file's tokens that the windows stay in.
  std::int64_t first = 0;
  std::int64_t end = 0;
  /// In tokens, of which all but the first are predicted.
  std::int64_t length = 2;
  /// From one window's start to the next one's.
  std::int64_t stride = 1;
  /// A last window that is cut short by `end` is kept if it has so many.
  std::int64_t length_min = 2;
  /// If it is not empty, the token that each of the file's stands for.
  std::vector<std::int64_t> renumbering{};
};

std::unique_ptr<Dataset> windows_of(std::shared_ptr<const TokenFile> file, WindowPlan plan);

/// Which of a file's records are held out.
struct RecordSplit {
  /// From none to all.
  std::int64_t held_out = 0;
  /// With this they are the last ones. Otherwise the file is cut into as many equal parts, and one
  /// is drawn from each, in a way that depends on nothing but the two counts.
  bool is_at_end = false;
};

enum class Part : std::uint8_t { training, held_out };

/// One part's records, in the file's order. Their prompts are given, and not learned.
std::unique_ptr<Dataset> records_of(std::shared_ptr<const TokenFile> file, RecordSplit split,
                                    Part part);

}  // namespace waypost::trainer
