#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <waypost/trainer/arguments.hpp>

#include "trainer/models/lora_settings.hpp"
#include "trainer/text/example_fields.hpp"

namespace waypost::trainer {

// The files in trainer/recipes explain each setting, and have these defaults.

struct DataSettings {
  std::string path;
  std::string cache;
  // Only for fine-tuning.
  std::string eval_path;
  std::optional<double> held_out;
  std::string format = "auto";
  FieldNames fields;
  std::optional<std::int64_t> version;
};

struct ModelSettings {
  std::optional<std::int64_t> context;
  std::optional<double> dropout;
  // Only for fine-tuning.
  std::string path;
  // Only for `char_lm`.
  std::int64_t layers = 4;
  std::int64_t heads = 4;
  std::int64_t width = 128;
};

struct Config {
  [[nodiscard]] bool is_finetune() const { return recipe == "finetune"; }

  std::filesystem::path file;
  std::string recipe;
  DataSettings data;
  ModelSettings model;
  LoraSettings lora;
  /// In steps' worth of examples. It becomes `arguments.eval.examples` once the ranks are known.
  std::int64_t eval_batches = 20;
  /// As overrides: all that repeat the training, whatever becomes of the file and the defaults.
  std::vector<std::string> settings;
  /// Its `parameters` are every setting but those of `tracking`, as a nested map.
  TrainingArguments arguments;
};

/// Reads a YAML file of 1 MiB at most, then applies overrides such as `model.layers=6`. A recipe's
/// bare name stands for a file with only that.
/// Throws `invalid` for a setting that is unknown, ill-typed or out of range.
Config load_config(const std::filesystem::path& file, std::span<const std::string> overrides);

}  // namespace waypost::trainer
