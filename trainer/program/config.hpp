// A recipe's settings, read from a YAML file and from `name=value` overrides. config.cpp has each
// recipe's defaults and its own settings. Those of the library come from base/argument_table.hpp.
//
// To add a setting, give it a field here and a line in config.cpp, and describe it in
// trainer/recipes/*.yaml. Those files explain every setting, and must show the same defaults.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <waypost/trainer/arguments.hpp>

#include "trainer/models/lora_settings.hpp"
#include "trainer/text/example_fields.hpp"

namespace waypost::trainer {

struct DataSettings {
  std::string path;
  std::string cache;
  // Only for fine-tuning.
  std::string eval_path;
  std::optional<double> held_out;
  std::string format = "auto";
  FieldNames fields;
  bool packs = false;
  std::optional<std::int64_t> version;
};

struct ModelSettings {
  std::optional<std::int64_t> context;
  std::optional<double> dropout;
  std::optional<bool> activation_checkpointing;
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
  /// The size of an evaluation's sample, in steps' worth of examples. It becomes
  /// `arguments.eval.examples` once the number of ranks is known.
  std::int64_t eval_batches = 20;
  /// The text that the model continues after each evaluation. Empty means none.
  std::string eval_prompt;
  /// The steps between histograms and norms of the weights and gradients. 0 also means never.
  std::optional<std::int64_t> watch_every;
  /// The name under which the result is registered as a model, if `tracking.artifact` gives one.
  std::string model_artifact;
  /// The artifacts that the paths named, each as `NAME:DIGEST`, by the reference that was given.
  std::map<std::string, std::string> input_artifacts;
  /// The overrides that repeat this training, whatever becomes of the file and the defaults.
  std::vector<std::string> settings;
  /// Its `parameters` hold every setting but those of `tracking`, as a nested map.
  TrainingArguments arguments;
};

/// Reads a YAML file of 1 MiB at most, and then applies overrides such as `model.layers=6`. A
/// recipe's bare name in place of a file selects that recipe with its defaults. Throws `invalid`
/// for a setting that is unknown, ill-typed or out of range.
Config load_config(const std::filesystem::path& file, std::span<const std::string> overrides);

/// Returns the settings of `char_lm` or `finetune` with their defaults, as `SettingTable::describe`
/// gives them, in JSON. docs/reference/trainer-settings.md is generated from this.
std::string describe_settings(const std::string& recipe);

}  // namespace waypost::trainer
