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

/// The records from `first` to before `end`. Their prompts are given, and not learned.
std::unique_ptr<Dataset> records_of(std::shared_ptr<const TokenFile> file, std::int64_t first,
                                    std::int64_t end);

}  // namespace waypost::trainer
