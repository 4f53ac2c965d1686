#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include <waypost/options.hpp>
#include <waypost/value.hpp>

namespace waypost {

enum class Decay : std::uint8_t { constant, linear, cosine };

/// `bf16` is autocast: the weights and the optimizer stay in fp32.
enum class Precision : std::uint8_t { fp32, bf16 };

/// For AdamW, unless `create_optimizer_and_scheduler` is replaced. `clip` holds for any optimizer.
struct OptimizerArguments {
  double learning_rate = 1e-3;
  /// The rate rises in even steps, to reach `learning_rate` at the last of these.
  std::int64_t warmup_steps = 0;
  /// From there towards `final_learning_rate`, which the step after the last would have.
  Decay decay = Decay::linear;
  double final_learning_rate = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// On parameters with two dimensions or more.
  double weight_decay = 0;
  /// The gradient's largest norm. 0 turns clipping off.
  double clip = 1;
};

struct EvaluationArguments {
  /// In steps. With 0, only after the last.
  std::int64_t every = 0;
  /// Before the last step, only so many examples count: at even distances or, if their number is
  /// not known, the first. 0 takes all. A resumed run keeps the number that it has scores for.
  std::int64_t examples = 0;
  /// `loss`, or a name that the metrics function gives. It is the checkpoints' score.
  std::string best_metric = "loss";
  bool higher_is_better = false;
  /// Training ends after so many evaluations in a row that are not the best so far. 0 is never.
  std::int64_t patience = 0;
};

struct CheckpointArguments {
  /// In steps. With 0, only after the last.
  std::int64_t every = 500;
  /// Also after each evaluation that is the best so far.
  bool best = true;
  /// Leaves the model with the best checkpoint's weights when training has finished.
  bool loads_best_at_end = false;
  /// Resumes from the checkpoint of this step, and sets the later ones aside, at every start.
  std::optional<std::int64_t> resume_from{};
  /// A checkpoint is refused, with the name, if one of these has changed since it was saved.
  Value::Map fixed_settings{};
  /// The same for settings that name a file, each with a hash of its contents.
  std::map<std::string, std::string> fixed_contents{};
};

struct TrainingArguments {
  /// Updates of the weights. If it is given, `epochs` does not count.
  std::optional<std::int64_t> steps{};
  std::int64_t epochs = 1;
  /// The examples that each rank gives the model at once.
  std::int64_t batch_size = 8;
  /// The batches that each rank adds up for one step.
  std::int64_t accumulation = 1;
  /// Leaves out an epoch's last step, if the examples do not fill it.
  bool drop_last = false;
  /// Anew for each epoch. Data of unknown length is never shuffled.
  bool shuffle = true;
  /// For the order of the data, and for dropout. The first weights are the caller's.
  std::int64_t seed = 0;
  Precision precision = Precision::fp32;
  /// `auto`, or a device as LibTorch names it. `auto` and `cuda` take the local rank's GPU.
  std::string device = "auto";
  /// Without it, each process that a launcher started trains by itself, as in a sweep.
  bool data_parallel = true;
  /// Without it, the default optimizer steps by LibTorch's own op, and the recipes use its layers.
  bool optimize = true;
  std::int64_t log_every = 10;
  OptimizerArguments optimizer{};
  EvaluationArguments eval{};
  CheckpointArguments checkpoint{};
  /// With a key, the same program continues from the last checkpoint.
  Options tracking{};
  /// A map, logged as the run's parameters. By default, the main ones of these arguments.
  std::optional<Value> parameters{};
  /// What `Output::count` counts, for the progress line.
  std::string unit = "sample";
};

}  // namespace waypost
