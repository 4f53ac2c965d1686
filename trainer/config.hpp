#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include <waypost/options.hpp>
#include <waypost/value.hpp>

namespace waypost::trainer {

// recipes/char_lm.yaml explains each setting, and has these defaults.

struct ModelConfig {
  std::int64_t layers = 4;
  std::int64_t heads = 4;
  std::int64_t width = 128;
  std::int64_t context = 64;
  double dropout = 0;
};

struct OptimizerConfig {
  /// For the update that makes `step`, which counts from 1 to `steps`.
  [[nodiscard]] double learning_rate_at(std::int64_t step, std::int64_t steps) const;

  double learning_rate = 1e-3;
  double final_learning_rate = 1e-4;
  std::int64_t warmup_steps = 100;
  double beta1 = 0.9;
  double beta2 = 0.99;
  double weight_decay = 0.1;
  double clip = 1;
};

struct Config {
  std::filesystem::path file;
  std::string data_path;
  std::int64_t steps = 2000;
  std::int64_t batch_size = 12;
  std::int64_t seed = 1337;
  std::string precision = "fp32";
  std::int64_t log_every = 10;
  ModelConfig model;
  OptimizerConfig optimizer;
  std::int64_t eval_every = 250;
  std::int64_t eval_batches = 20;
  std::int64_t checkpoint_every = 250;
  Options tracking;
  /// Every setting but those of `tracking`, as a nested map.
  Value parameters;
};

/// Reads a YAML file of 1 MiB at most, then applies overrides such as `model.layers=6`.
/// Throws `invalid` for a setting that is unknown, ill-typed or out of range.
Config load_config(const std::filesystem::path& file, std::span<const std::string> overrides);

}  // namespace waypost::trainer
