#pragma once

#include <functional>
#include <memory>

#include <waypost/trainer.hpp>

#include "trainer/models/language_model.hpp"
#include "trainer/program/config.hpp"
#include "trainer/text/data_files.hpp"

namespace waypost::trainer {

/// What a recipe hands to the trainer.
struct RecipeOutputs {
  std::shared_ptr<LanguageModel> model;
  std::unique_ptr<Dataset> training;
  /// Null if nothing is held out.
  std::unique_ptr<Dataset> validation;
  /// As in `CheckpointArguments`.
  Value::Map fixed_settings;
  std::map<std::string, std::string> fixed_contents;
  /// Parameters that only the files tell, such as their hashes.
  Value::Map derived_parameters;
};

/// What a recipe needs of the program while it prepares.
struct RecipeContext {
  /// Rank 0 goes first, so that the others find a large file's tokens in the cache.
  [[nodiscard]] std::shared_ptr<const TokenFile> tokens(
      const std::string& file, const std::string& cache_key,
      const std::function<void(const store::Path& folder, const KeepGoing&)>& write) const;
  /// On rank 0.
  void note(const std::string& line) const;

  const Config* config;
  World world;
};

/// These draw from LibTorch's default generator, and store nothing.
RecipeOutputs prepare_char_lm(const RecipeContext& recipe);
RecipeOutputs prepare_finetune(const RecipeContext& recipe);

/// Trains as the config says, and returns the exit status.
int run_recipe(const Config& config, const World& world);

}  // namespace waypost::trainer
