// The settings of a `Trainer`, as plain structs with a default for every field. The recipes of
// `waypost train` offer most of them under the same names, such as `optimizer.learning_rate`.
// Waypost's table of those names and their ranges is trainer/base/argument_table.hpp.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include <waypost/options.hpp>
#include <waypost/value.hpp>

namespace waypost {

/// The shape of the learning rate's schedule after the warm-up.
enum class Decay : std::uint8_t { constant, linear, cosine };

/// `bf16` is autocast: the weights and the optimizer keep their types.
enum class Precision : std::uint8_t { fp32, bf16 };

/// The settings of the default optimizer, AdamW. If `create_optimizer_and_scheduler` is overridden,
/// only `clip` and `shard` still apply.
struct OptimizerArguments {
  double learning_rate = 1e-3;
  /// The rate rises linearly, and reaches `learning_rate` at the last of these steps.
  std::int64_t warmup_steps = 0;
  /// The rate then falls towards `final_learning_rate`, which the step after the last would have.
  Decay decay = Decay::linear;
  double final_learning_rate = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// Applies only to parameters with two dimensions or more.
  double weight_decay = 0;
  /// The gradient's largest norm. 0 turns clipping off.
  double clip = 1;
  /// Gives each rank only its share of the gradients and of the optimizer's state. This needs a
  /// `FusedOptimizer`, and callbacks then see its parameters as this rank's flat slices.
  bool shard = false;
};

struct EvaluationArguments {
  /// The steps between evaluations. With 0, only the last step is evaluated.
  std::int64_t every = 0;
  /// Evaluations before the last use only this many examples, or all of them with 0. The examples
  /// are evenly spaced, or are the first ones if the data's length is unknown. A resumed run keeps
  /// the number that its earlier scores were computed on.
  std::int64_t examples = 0;
  /// The metric that scores the checkpoints: `loss`, or a name that the metrics function gives.
  std::string best_metric = "loss";
  bool higher_is_better = false;
  /// Training ends after this many evaluations in a row that are not the best so far. 0 is never.
  std::int64_t patience = 0;
};

struct CheckpointArguments {
  /// The steps between checkpoints. With 0, only the last step is saved.
  std::int64_t every = 500;
  /// Whether to save also after each evaluation that is the best so far.
  bool best = true;
  /// Leaves the model with the best checkpoint's weights when training has finished.
  bool loads_best_at_end = false;
  /// Resumes from the checkpoint of this step, and rewinds the run to it. That happens at every
  /// start for as long as this is set.
  std::optional<std::int64_t> resume_from{};
  /// Settings of the program's own that must not change. A resume refuses a checkpoint that was
  /// saved with another value, and names the setting.
  Value::Map fixed_settings{};
  /// Like `fixed_settings`, for settings that name a file. Each value is a hash of the contents.
  std::map<std::string, std::string> fixed_contents{};
};

struct TrainingArguments {
  /// The number of updates of the weights. If it is given, `epochs` is ignored.
  std::optional<std::int64_t> steps{};
  std::int64_t epochs = 1;
  /// The examples that each rank gives the model at once.
  std::int64_t batch_size = 8;
  /// The batches that each rank adds up for one step.
  std::int64_t accumulation = 1;
  /// Leaves out an epoch's last step, if the examples do not fill it.
  bool drop_last = false;
  /// Shuffles the examples anew for each epoch. Data of unknown length is never shuffled.
  bool shuffle = true;
  /// Seeds the order of the data, and dropout. The caller initializes the weights.
  std::int64_t seed = 0;
  Precision precision = Precision::fp32;
  /// `auto`, or a device as LibTorch names it. `auto` and `cuda` take the local rank's GPU.
  std::string device = "auto";
  /// With false, each process that a launcher started trains by itself, as in a sweep.
  bool data_parallel = true;
  /// With false, the default optimizer uses LibTorch's own op, and the recipes use LibTorch's
  /// layers.
  bool optimize = true;
  /// The steps between logged training metrics. The last step is always logged.
  std::int64_t log_every = 10;
  OptimizerArguments optimizer{};
  EvaluationArguments eval{};
  CheckpointArguments checkpoint{};
  /// How the run is started. With a key, the same program continues from the last checkpoint.
  Options tracking{};
  /// A map to log as the run's parameters. By default, the main ones of these arguments are logged.
  std::optional<Value> parameters{};
  /// What `Output::count` counts, for the progress line.
  std::string unit = "sample";
  /// Lets a GPU round the inputs of fp32 matrix products to TF32, which is much faster.
  bool tf32 = false;
  /// The job fails once a rank has kept the others waiting for this many seconds. 0 is never.
  std::int64_t rank_timeout = 1800;
};

}  // namespace waypost
