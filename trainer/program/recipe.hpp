// Runs a recipe of `waypost train`. A recipe turns a `Config` into a model and its datasets, and
// `run_recipe` trains those with the library's `Trainer`.
//
// To add a recipe, give it its name, settings and defaults in config.cpp, write its `prepare_`
// function in a file of its own, call that from `run_recipe`, and add a file to trainer/recipes/.
#pragma once

#include <functional>
#include <memory>

#include <waypost/trainer.hpp>

#include "trainer/models/language_model.hpp"
#include "trainer/models/weight_use.hpp"
#include "trainer/program/config.hpp"
#include "trainer/program/generate.hpp"
#include "trainer/program/token_datasets.hpp"
#include "trainer/text/data_files.hpp"

namespace waypost::trainer {

/// What a recipe hands to the trainer.
struct RecipeOutputs {
  /// In a dry run, this is null or has no weights.
  std::shared_ptr<LanguageModel> model;
  ModelConfig model_config;
  std::optional<Tokenizer> tokenizer;
  std::unique_ptr<TokenDataset> training;
  /// Null if nothing is held out.
  std::unique_ptr<TokenDataset> validation;
  /// `fixed_settings` and `fixed_contents` become the same fields of `CheckpointArguments`.
  Value::Map fixed_settings;
  std::map<std::string, std::string> fixed_contents;
  /// Parameters to log that come from the files, such as their hashes. Each name has one dot.
  Value::Map derived_parameters;
  WeightUse weight_use = WeightUse::trained;
  /// The most tokens in a row of a batch.
  std::int64_t context = 0;
  /// What `eval.prompt` becomes. Only rank 0 needs it.
  std::optional<Prompt> prompt{};
};

/// What a recipe needs of the program while it prepares.
struct RecipeContext {
  /// Collective. Returns the tokens of the files that `path` names, and calls `write` to make them
  /// unless they are cached. `cache_key` describes all else that they depend on. Rank 0 goes first,
  /// so that the other ranks find the tokens of large files in the cache.
  [[nodiscard]] std::shared_ptr<const TokenFile> tokens(
      const std::string& path, const std::string& cache_key,
      const std::function<void(const DataSource&, const Path& folder, const CancelCheck&)>& write)
      const;
  /// Prints a line, on rank 0 only.
  void note(const std::string& line) const;

  const Config* config;
  World world;
  /// In a dry run, a recipe loads no weights, and nothing is stored.
  bool is_dry_run = false;
};

/// Both recipes are collective. They draw from LibTorch's default generator, and start no run.
RecipeOutputs prepare_char_lm(const RecipeContext& recipe);
RecipeOutputs prepare_finetune(const RecipeContext& recipe);

/// Collective. Trains as the config says, and returns the program's exit status.
int run_recipe(const Config& config, const World& world);

/// Collective. Prints what `run_recipe` would do on so many ranks, and returns the exit status. It
/// throws as that would for the data, and for settings that the key's checkpoint cannot take.
int dry_run_recipe(const Config& config, const World& world, std::int64_t ranks);

}  // namespace waypost::trainer
