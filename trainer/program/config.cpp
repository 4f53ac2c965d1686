#include "trainer/program/config.hpp"

#include <algorithm>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/config/settings.hpp"
#include "store/index/store.hpp"
#include "trainer/base/argument_table.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/program/setting_table.hpp"
#include "trainer/text/data_files.hpp"

namespace waypost::trainer {
namespace {

/// Settings that have another type in `Options`, and are converted once they have been read.
struct TrackingSettings {
  std::string mode;
  std::int64_t checkpoints_kept = 2;
};

/// Adds each of the library's arguments that has this use as a setting.
void add_arguments(SettingTable& table, TrainingArguments& arguments, Argument::Use use) {
  for_each_argument(arguments, [&]<typename Field>(Field& field, const Argument& argument) {
    const auto [name, uses, least, most] = argument;
    if ((uses & use) == 0) return;
    if constexpr (std::is_same_v<Field, bool>) {
      table.add_flag(name, field);
    } else if constexpr (std::is_same_v<Field, std::string>) {
      table.add_text(name, field);
    } else if constexpr (std::is_enum_v<Field>) {
      table.add_enum(name, field, choices_of(field));
    } else if constexpr (std::is_same_v<Field, double>) {
      table.add_real(name, field, static_cast<double>(least),
                     most == Argument::unbounded ? unlimited : static_cast<double>(most));
    } else {
      table.add_integer(name, field, least, most);
    }
  });
}

void add_char_lm(SettingTable& table, Config& config) {
  TrainingArguments& arguments = config.arguments;
  arguments.steps = 2000;
  arguments.batch_size = 12;
  arguments.optimizer = {.learning_rate = 1e-3,
                         .warmup_steps = 100,
                         .decay = Decay::cosine,
                         .final_learning_rate = 1e-4,
                         .beta2 = 0.99,
                         .weight_decay = 0.1};
  arguments.eval.every = arguments.checkpoint.every = 250;
  arguments.checkpoint.best = false;
  config.model.context = 64;
  config.model.dropout = 0;
  table.add_integer("model.layers", config.model.layers, 1, 1024);
  table.add_integer("model.heads", config.model.heads, 1, 1024);
  table.add_integer("model.width", config.model.width, 1, Argument::size_max);
  table.add_integer("model.context", config.model.context, 1, Argument::size_max);
}

void add_finetune(SettingTable& table, Config& config) {
  TrainingArguments& arguments = config.arguments;
  arguments.batch_size = 4;
  arguments.optimizer.learning_rate = 5e-5;
  arguments.eval.every = arguments.checkpoint.every = 100;
  table.add_text("model.path", config.model.path);
  table.add_integer("model.context", config.model.context, 2, 1 << 24);
  table.add_text("data.eval_path", config.data.eval_path);
  table.add_real("data.held_out", config.data.held_out, 0, 1);
  table.add_text("data.format", config.data.format, {"auto", "text", "jsonl"});
  table.add_text("data.prompt_field", config.data.fields.prompt);
  table.add_text("data.completion_field", config.data.fields.completion);
  table.add_list("data.input_fields", config.data.fields.inputs);
  table.add_list("data.ignored_fields", config.data.fields.ignored);
  table.add_flag("data.pack", config.data.packs);
  table.add_integer("data.version", config.data.version, 1, newest_data_version);
  table.add_integer("lora.rank", config.lora.rank, 0, Argument::size_max);
  table.add_real("lora.alpha", config.lora.alpha, 0, unlimited);
  table.add_real("lora.dropout", config.lora.dropout, 0, 1);
  table.add_list("lora.targets", config.lora.targets);
  add_arguments(table, arguments, Argument::finetune_setting);
}

void add_shared(SettingTable& table, Config& config, TrackingSettings& unconverted) {
  TrainingArguments& arguments = config.arguments;
  arguments.seed = 1337;
  arguments.unit = "predicted token";
  table.add_text("recipe", config.recipe, {config.recipe});
  table.add_text("data.path", config.data.path);
  table.add_text("data.cache", config.data.cache);
  table.add_real("model.dropout", config.model.dropout, 0, 1);
  table.add_flag("model.activation_checkpointing", config.model.activation_checkpointing);
  add_arguments(table, arguments, Argument::setting);
  table.add_integer("eval.batches", config.eval_batches, 1, Argument::size_max);
  table.add_text("eval.prompt", config.eval_prompt);
  table.add_integer("watch_every", config.watch_every, 0, Argument::steps_max);
  table.add_integer("checkpoint.keep", unconverted.checkpoints_kept, 0, Argument::steps_max);
  Options& tracking = arguments.tracking;
  table.add_text("tracking.key", tracking.key);
  table.add_text("tracking.mode", unconverted.mode, {"get_or_create", "create", "get"});
  table.add_flag("tracking.online", tracking.online);
  table.add_text("tracking.project", tracking.project);
  table.add_text("tracking.workspace", tracking.workspace);
  table.add_text("tracking.name", tracking.name);
  table.add_list("tracking.tags", tracking.tags);
  table.add_text("tracking.artifact", config.model_artifact);
}

/// Gives `config` its recipe's defaults, and returns a table that is bound to both arguments.
SettingTable settings_of(Config& config, TrackingSettings& tracking) {
  SettingTable table;
  add_shared(table, config, tracking);
  config.is_finetune() ? add_finetune(table, config) : add_char_lm(table, config);
  return table;
}

std::string recipe_in(const std::string& text, const std::filesystem::path& file) {
  std::string recipe = store::lower_case(SettingTable::peek_yaml(text, "recipe"));
  if (recipe.empty()) return "char_lm";
  require(recipe == "char_lm" || recipe == "finetune", file,
          ": recipe must be char_lm or finetune, not ", store::in_quotes(recipe));
  return recipe;
}

/// Checks the rules that involve more than one setting.
void check_combination(const Config& config) {
  const LoraSettings& lora = config.lora;
  const EvaluationArguments& eval = config.arguments.eval;
  require(!config.is_finetune() || !config.model.path.empty(),
          "there is no model to fine-tune; add model.path=FOLDER");
  require(!config.data.path.empty(), "there is no text to train on; add data.path=FILE");
  require(config.model.width % config.model.heads == 0, "model.width (", config.model.width,
          ") must be a multiple of model.heads (", config.model.heads, ")");
  require(config.data.fields.prompt != config.data.fields.completion,
          "data.prompt_field and data.completion_field are the same; for lines that are one text, "
          "set data.prompt_field= to nothing");
  require(lora.rank > 0 || (!lora.alpha && lora.dropout == 0 && lora.targets.empty()),
          "LoRA's settings are given, but lora.rank is 0, which trains the whole model; "
          "add a rank, such as lora.rank=8");
  require(store::is_utf8(config.eval_prompt), "eval.prompt is not UTF-8; check its encoding");
  require(eval.patience == 0 || eval.every > 0,
          "eval.patience counts evaluations; set eval.every too");
}

/// Completes the options, and resolves a key that is a name or comes from Comet's settings.
void resolve_tracking(const TrackingSettings& given, Options& tracking) {
  tracking.checkpoints_kept = static_cast<std::size_t>(given.checkpoints_kept);
  if (!given.mode.empty()) tracking.mode = store::parse_mode(given.mode);
  const store::Settings settings;
  if (tracking.key.empty()) tracking.key = settings.get("comet", "experiment_key");
  if (!tracking.key.empty())
    tracking.key = store::Store({}, settings).resolve_or_accept(tracking.key);
}

/// Returns a nested map of settings without those that are null or empty.
Json given_only(const Json& group) {
  Json given = Json::object();
  for (const auto& [name, value] : group.items()) {
    if (!value.empty() && value != Json(""))
      given[name] = value.is_object() ? given_only(value) : value;
  }
  return given;
}

}  // namespace

std::string describe_settings(const std::string& recipe) {
  Config config;
  config.recipe = recipe_in("recipe: " + recipe, "--settings");
  TrackingSettings tracking;
  return store::dump(settings_of(config, tracking).describe());
}

Config load_config(const std::filesystem::path& file, std::span<const std::string> overrides) {
  std::error_code absent;
  const bool is_bare_name =
      (file == "char_lm" || file == "finetune") && !is_regular_file(file, absent);
  const std::string text =
      is_bare_name ? "recipe: " + file.native() : store::read_text_file(file, store::mebibyte);
  Config config;
  config.file = file;
  config.recipe = recipe_in(text, file);
  TrackingSettings tracking;
  SettingTable table = settings_of(config, tracking);
  if (!config.is_finetune()) {
    for (const char* const name : {"model.path", "lora", "lora.rank", "epochs"})
      table.add_hint(name, "it belongs to finetune.yaml, which starts with `recipe: finetune`");
  }

  table.read_yaml(text, file);
  for (const std::string& assignment : overrides) table.read_override(assignment);
  check_combination(config);
  config.arguments.device = store::lower_case(config.arguments.device);
  resolve_tracking(tracking, config.arguments.tracking);
  config.settings = table.overrides();
  std::erase_if(config.settings, [](const std::string& setting) {
    return setting.starts_with("tracking.") || setting.starts_with("recipe=") ||
           setting.starts_with("checkpoint.resume_from=");
  });
  Json parameters = given_only(table.values());
  parameters.erase("tracking");
  config.arguments.parameters = Value::from_json(store::dump(parameters));
  for (std::string* const path :
       {&config.model.path, &config.data.path, &config.data.eval_path, &config.data.cache})
    *path = store::expand_home(*path);
  return config;
}

}  // namespace waypost::trainer
