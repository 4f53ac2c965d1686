#pragma once

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <vector>

namespace waypost::bench {

/// What logging and a checkpoint take of the loop's time.
void measure_loop(const std::filesystem::path& folder);
/// Without the whole grid, only AdamW on 100 tensors.
void measure_optimizers(bool is_whole_grid);
/// Prints its times as JSON.
void measure_step(const std::filesystem::path& folder, const std::string& json);

inline double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

}  // namespace waypost::bench
