// The trainer's benchmarks, which main.cpp selects from, and their shared timing helpers. Each
// prints its results to stdout, and `folder` is a temporary folder for its store.
#pragma once

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <vector>

namespace waypost::bench {

/// Measures how much of the loop's time logging and a checkpoint take.
void measure_loop(const std::filesystem::path& folder);
/// Times the fused optimizers beside LibTorch's. Without the whole grid, only AdamW on 100 tensors.
void measure_optimizers(bool is_whole_grid);
/// Times AdamW's cells on `cuda`, or a few tiny ones on `cpu`, and prints a line of JSON for each.
void measure_adamw(const std::string& device);
/// Runs a fine-tune, and prints the steps that wait for the device as a list in JSON.
void find_waits(const std::filesystem::path& folder, const std::filesystem::path& recipe,
                const std::vector<std::string>& settings);
/// Times a training step and an evaluation of the model that `json` describes, and prints JSON.
void measure_step(const std::filesystem::path& folder, const std::string& json);

inline double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

}  // namespace waypost::bench
