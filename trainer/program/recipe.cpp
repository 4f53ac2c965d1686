#include "trainer/program/recipe.hpp"

#include <iostream>

#include <torch/utils.h>

#include "store/read/experiment.hpp"
#include "store/read/labels.hpp"
#include "store/read/metadata.hpp"
#include "trainer/base/device.hpp"
#include "trainer/base/heap.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/models/memory_advice.hpp"
#include "trainer/program/dry_run.hpp"
#include "trainer/program/recipe_artifacts.hpp"
#include "trainer/program/sample_logger.hpp"
#include "trainer/program/speed_logger.hpp"
#include "trainer/program/weight_logger.hpp"

namespace waypost::trainer {
namespace {

constexpr int exit_failure = 1;

/// Records the recipe's settings, which `waypost repro` reads, and its file.
class RecipeLogger : public Callback {
 public:
  explicit RecipeLogger(const Config& config) : config_(&config) {}

  [[nodiscard]] bool needs_every_step() const override { return false; }
  void on_train_begin(TrainingControl& control) override {
    Json recipe{{"name", config_->recipe}, {"settings", config_->settings}};
    if (!config_->input_artifacts.empty()) recipe["artifacts"] = config_->input_artifacts;
    control.run->set_detail("recipe", Value::from_json(store::dump(recipe)));
    record_inputs(*config_, *control.run);
    // A recipe that came through a pipe cannot be read again.
    if (is_regular_file(config_->file))
      control.run->log_asset(config_->file, {.hides_secrets = true});
  }

 private:
  const Config* config_;
};

TrainingArguments arguments_for(const Config& config, const RecipeOutputs& outputs,
                                const World& world) {
  TrainingArguments arguments = config.arguments;
  arguments.eval.examples =
      config.eval_batches * arguments.batch_size * arguments.accumulation * world.size();
  arguments.checkpoint.fixed_settings = outputs.fixed_settings;
  arguments.checkpoint.fixed_contents = outputs.fixed_contents;
  Json parameters = store::parse_json(arguments.parameters->json());
  for (const auto& [name, value] : outputs.derived_parameters) {
    const std::size_t dot = name.find('.');
    parameters[name.substr(0, dot)][name.substr(dot + 1)] = store::parse_json(value.json());
  }
  arguments.parameters = Value::from_json(store::dump(parameters));
  return arguments;
}

MemoryPlan memory_plan_for(const Config& config, const RecipeOutputs& outputs, std::int64_t ranks,
                           torch::Device device) {
  const TrainingArguments& arguments = config.arguments;
  MemoryPlan plan{.weights = outputs.weight_use,
                  .lora = config.lora,
                  .rows = std::min(arguments.batch_size, *outputs.training->size()),
                  .context = outputs.context,
                  .accumulation = arguments.accumulation,
                  .ranks = ranks,
                  .is_sharded = arguments.optimizer.shard,
                  .is_bf16 = arguments.precision == Precision::bf16,
                  .is_pretrained = config.is_finetune(),
                  .is_on_gpu = !device.is_cpu(),
                  .gpu_bytes = gpu_memory_bytes(device)};
  plan.has_activation_checkpointing = config.model.activation_checkpointing.value_or(
      wants_activation_checkpointing(outputs.model_config, plan));
  return plan;
}

/// Warns of each setting that differs from the stored one, for a run that had already finished.
void warn_of_changed_settings(const Run& run, const Value& parameters) {
  const store::Metadata stored(store::Experiment(run.store() / run.key()).history());
  const Json given = store::params_event(store::parse_json(parameters.json()));
  for (const Json& entry : given.at("values")) {
    const auto earlier = stored.parameters.find(entry.at("name"));
    if (earlier == stored.parameters.end() || earlier->second.back().value == entry.at("value"))
      continue;
    print_message({}, concat("waypost: ",
                             store::describe_change(earlier->first, earlier->second.back().value,
                                                    entry.at("value")),
                             ", but no step is left to train with it"));
  }
}

void print_result(Trainer& trainer, const TrainingResult& result) {
  const std::string steps = store::pluralize(static_cast<std::uint64_t>(result.step), "step");
  std::string outcome = "trained for " + steps;
  if (result.was_finished) {
    outcome =
        concat("already ", outcome,
               result.has_stopped_early ? ", and stopped early; raise eval.patience to go on" : "");
    warn_of_changed_settings(trainer.run(), *trainer.arguments().parameters);
  } else if (result.metrics.contains("loss")) {
    outcome = concat("val/loss ", with_decimals(result.metrics.at("loss")), " after ", steps);
  }
  const std::string label = store::experiment_label(trainer.run().store() / trainer.run().key());
  std::cout << concat(store::escape_controls(label), ": ", outcome, "\n") << std::flush;
}

bool has_signal_reached_any(const World& world) {
  double signals = StopSignals::has_come() ? 1 : 0;
  world.sum(std::span(&signals, 1));
  return signals > 0;
}

/// Collective. Tasks whose settings differ are a sweep, and must not train one model by mistake.
void require_one_training(const TrainingArguments& arguments, const World& world) {
  if (world.size() == 1) return;
  Json own = store::parse_json(arguments.parameters->json()).flatten();
  // These may differ between hosts, and what the paths name is compared by its hash.
  for (const char* name : {"/device", "/optimize", "/log_every", "/model/path", "/data/path",
                           "/data/eval_path", "/data/cache"})
    own.erase(name);
  const Json rank_0s = store::parse_json(world.broadcast(store::dump(own)));
  world.together([&] {
    for (const auto& [pointer, value] : own.items()) {
      std::string name = pointer.substr(1);
      std::ranges::replace(name, '/', '.');
      require(rank_0s.value(pointer, Json()) == value, name, " is not the same as on rank 0; give ",
              "every rank the same. If each task is to train by itself, set data_parallel=false");
    }
  });
}

/// Collective. Returns nothing if a signal has stopped the recipe.
std::optional<RecipeOutputs> prepare_recipe(const RecipeContext& recipe) {
  try {
    return recipe.config->is_finetune() ? prepare_finetune(recipe) : prepare_char_lm(recipe);
  } catch (...) {
    if (!has_signal_reached_any(recipe.world)) throw;
    recipe.note("stopped while reading the data; run the same command again");
    return std::nullopt;
  }
}

int train_on(const RecipeOutputs& outputs, const Config& config, const World& world) {
  const TrainingArguments arguments = arguments_for(config, outputs, world);
  // The parameters now have the hashes of the data and the model too.
  require_one_training(arguments, world);
  Trainer trainer(outputs.model, arguments);
  // This comes before the speed's logger, which then does not count the time of a sample.
  if (world.rank() == 0 && outputs.prompt)
    trainer.add_callback(std::make_shared<SampleLogger>(config, outputs, trainer.device()));
  if (world.rank() == 0 && config.watch_every > 0) {
    trainer.add_callback(
        std::make_shared<WeightLogger>(outputs.model, *config.watch_every, arguments.log_every));
  }
  trainer.add_callback(std::make_shared<SpeedLogger>(outputs.model, trainer));
  if (world.rank() == 0) trainer.add_callback(std::make_shared<RecipeLogger>(config));
  const TrainingResult result = trainer.train(*outputs.training, outputs.validation.get());
  if (result.state != State::finished) return result.exit_status();
  if (world.rank() == 0) print_result(trainer, result);
  const bool has_model = world.rank() != 0 || record_model(config, trainer.run(), result);
  return trainer.run().end().ok() && has_model ? 0 : exit_failure;
}

}  // namespace

std::shared_ptr<const TokenFile> RecipeContext::tokens(
    const std::string& path, const std::string& cache_key,
    const std::function<void(const DataSource&, const Path&, const CancelCheck&)>& write) const {
  const auto check_cancelled = [] { require(!StopSignals::has_come(), "stopped"); };
  std::shared_ptr<const TokenFile> made;
  for (const bool is_rank_0_pass : {true, false}) {
    world.together([&] {
      if (is_rank_0_pass != (world.rank() == 0)) return;
      std::error_code unknown;
      require(world.size() == 1 || !std::filesystem::is_other(path, unknown), path,
              " is a pipe, which several ranks cannot read; save it as a file");
      const DataSource data = find_data(path);
      if (!data.skipped.empty()) note("waypost: " + data.describe_skipped());
      made = std::make_shared<TokenFile>(tokens_of(
          {data, cache_key, config->data.cache, /*is_read_only=*/is_dry_run},
          [&](const Path& folder) { write(data, folder, check_cancelled); },
          [this](const std::string& line) { note(line); }));
    });
  }
  return made;
}

void RecipeContext::note(const std::string& line) const {
  if (world.rank() == 0) print_message({}, line);
}

int run_recipe(const Config& config, const World& world) {
  require_one_training(config.arguments, world);
  torch::Device device = torch::kCPU;
  world.together([&] { device = take_device(config.arguments.device, world); });
  // With a GPU, the host would only keep the memory into which the weights were loaded.
  if (config.arguments.optimize && device.is_cpu()) keep_freed_memory();
  torch::manual_seed(static_cast<std::uint64_t>(config.arguments.seed));
  // The recipe prepares before the run starts, so that a mistyped path leaves no empty experiment.
  const std::optional<RecipeOutputs> prepared = prepare_recipe({&config, world});
  if (!prepared) return preempted_exit_status;
  const RecipeOutputs& outputs = *prepared;
  outputs.model->set_optimized(config.arguments.optimize);
  const MemoryPlan memory = memory_plan_for(config, outputs, world.size(), device);
  outputs.model->set_activation_checkpointing(memory.has_activation_checkpointing);
  try {
    return train_on(outputs, config, world);
  } catch (const std::exception& thrown) {
    const std::string message = as_error(thrown).what();
    const std::size_t fault = message.find(gpu_memory_fault);
    if (fault == std::string::npos) throw;
    throw Error(ErrorKind::invalid, concat(message.substr(0, fault), gpu_memory_fault, ": ",
                                           advise_on_memory(outputs.model_config, memory)));
  }
}

int dry_run_recipe(const Config& config, const World& world, std::int64_t ranks) {
  require_device_name(config.arguments.device);
  const std::optional<RecipeOutputs> outputs = prepare_recipe({&config, world, true});
  if (!outputs) return preempted_exit_status;
  if (world.rank() != 0) return 0;
  if (!config.arguments.data_parallel) ranks = 1;
  DryRun run{.config = &config,
             .model = &outputs->model_config,
             .tokenizer = &outputs->tokenizer.value(),
             .training = &outputs->training->rows(),
             .held_out = outputs->validation ? &outputs->validation->rows() : nullptr,
             .ranks = ranks,
             .memory = memory_plan_for(config, *outputs, ranks, torch::kCPU),
             .resumed = std::nullopt};
  const TrainingArguments arguments = arguments_for(config, *outputs, world);
  check_last_checkpoint(arguments.tracking, [&](const Path& checkpoint) {
    run.resumed = read_state(checkpoint, arguments);
  });
  std::cout << describe_dry_run(run) << std::flush;
  return 0;
}

}  // namespace waypost::trainer
