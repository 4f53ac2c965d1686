#include "trainer/config.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "store/limits.hpp"
#include "store/settings.hpp"
#include "store/store.hpp"
#include "store/text.hpp"
#include "store/text_file.hpp"
#include "trainer/setting_table.hpp"

namespace waypost::trainer {
namespace {

constexpr std::int64_t steps_max = 1'000'000'000'000;
constexpr std::int64_t size_max = 65'536;
constexpr double unlimited = std::numeric_limits<double>::infinity();

void add_training_settings(SettingTable& table, Config& config) {
  table.add_text("data.path", config.data_path);
  table.add_integer("steps", config.steps, 1, steps_max);
  table.add_integer("batch_size", config.batch_size, 1, size_max);
  table.add_integer("seed", config.seed, 0, std::numeric_limits<std::int64_t>::max());
  table.add_text("precision", config.precision, {"fp32", "bf16"});
  table.add_integer("log_every", config.log_every, 1, steps_max);
  table.add_integer("model.layers", config.model.layers, 1, 1024);
  table.add_integer("model.heads", config.model.heads, 1, 1024);
  table.add_integer("model.width", config.model.width, 1, size_max);
  table.add_integer("model.context", config.model.context, 1, size_max);
  table.add_real("model.dropout", config.model.dropout, 0, 1);
  OptimizerConfig& optimizer = config.optimizer;
  table.add_real("optimizer.learning_rate", optimizer.learning_rate, 0, unlimited);
  table.add_real("optimizer.final_learning_rate", optimizer.final_learning_rate, 0, unlimited);
  table.add_integer("optimizer.warmup_steps", optimizer.warmup_steps, 0, steps_max);
  table.add_real("optimizer.beta1", optimizer.beta1, 0, 1);
  table.add_real("optimizer.beta2", optimizer.beta2, 0, 1);
  table.add_real("optimizer.weight_decay", optimizer.weight_decay, 0, unlimited);
  table.add_real("optimizer.clip", optimizer.clip, 0, unlimited);
  table.add_integer("eval.every", config.eval_every, 0, steps_max);
  table.add_integer("eval.batches", config.eval_batches, 1, size_max);
  table.add_integer("checkpoint.every", config.checkpoint_every, 0, steps_max);
}

void check_together(const Config& config) {
  if (config.data_path.empty()) {
    throw Error(ErrorKind::invalid, "there is no text to train on; add data.path=FILE");
  }
  if (config.model.width % config.model.heads != 0) {
    throw Error(ErrorKind::invalid,
                store::concat("model.width (", config.model.width,
                              ") must be a multiple of model.heads (", config.model.heads, ")"));
  }
}

}  // namespace

double OptimizerConfig::learning_rate_at(std::int64_t step, std::int64_t steps) const {
  if (step <= warmup_steps) {
    return learning_rate * static_cast<double>(step) / static_cast<double>(warmup_steps);
  }
  const double progress =
      static_cast<double>(step - warmup_steps) / static_cast<double>(steps - warmup_steps);
  return std::lerp(final_learning_rate, learning_rate,
                   (1 + std::cos(std::numbers::pi * progress)) / 2);
}

Config load_config(const std::filesystem::path& file, std::span<const std::string> overrides) {
  Config config;
  config.file = file;
  Options& tracking = config.tracking;
  auto checkpoints_kept = static_cast<std::int64_t>(tracking.checkpoints_kept);
  std::string mode;

  SettingTable table;
  add_training_settings(table, config);
  table.add_integer("checkpoint.keep", checkpoints_kept, 0, steps_max);
  table.add_text("tracking.key", tracking.key);
  table.add_text("tracking.mode", mode, {"get_or_create", "create", "get"});
  table.add_flag("tracking.online", tracking.online);
  table.add_text("tracking.project", tracking.project);
  table.add_text("tracking.workspace", tracking.workspace);
  table.add_text("tracking.name", tracking.name);
  table.add_list("tracking.tags", tracking.tags);

  table.read_yaml(store::read_text_file(file, store::mebibyte), file);
  for (const std::string& assignment : overrides) table.read_override(assignment);
  check_together(config);
  const store::Settings settings;
  if (tracking.key.empty()) tracking.key = settings.get("comet", "experiment_key");
  if (!tracking.key.empty())
    tracking.key = store::Store({}, settings).resolve_or_accept(tracking.key);

  tracking.checkpoints_kept = static_cast<std::size_t>(checkpoints_kept);
  if (!mode.empty()) tracking.mode = store::parse_mode(mode);
  store::Json parameters = table.values();
  parameters.erase("tracking");
  config.parameters = Value::from_json(store::dump(parameters));
  return config;
}

}  // namespace waypost::trainer
