// Writes the report of `waypost train --dry-run`: what a recipe would train on, for how many steps,
// and in how much memory. recipe.cpp gathers the facts, without loading a model or starting a run.
#pragma once

#include <optional>
#include <string>

#include "trainer/loop/training_state.hpp"
#include "trainer/models/memory_estimate.hpp"
#include "trainer/program/config.hpp"
#include "trainer/text/token_rows.hpp"
#include "trainer/text/tokenizer.hpp"

namespace waypost::trainer {

struct DryRun {
  const Config* config;
  const ModelConfig* model;
  const Tokenizer* tokenizer;
  const TokenRows* training;
  /// Null if nothing is held out.
  const TokenRows* held_out;
  std::int64_t ranks;
  /// The plan for a CPU.
  MemoryPlan memory;
  /// The state of the checkpoint that the run would continue from, if there is one.
  std::optional<TrainingState> resumed;
};

/// Returns the report's lines. Control characters of the data are escaped, except for line ends and
/// tabs. Throws `invalid` if the data does not make a step.
std::string describe_dry_run(const DryRun& run);

}  // namespace waypost::trainer
