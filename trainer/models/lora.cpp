#include "trainer/models/lora.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <torch/utils.h>
#include <waypost/trainer/safetensors.hpp>

#include "trainer/base/messages.hpp"
#include "trainer/models/model_folder.hpp"

namespace waypost::trainer {
namespace {

/// Matches as PEFT does: a target is a layer's whole name, or its end after a dot.
bool is_target(const Projection& projection, const std::string& target) {
  return projection.name == target || projection.name.ends_with("." + target);
}

std::vector<std::string> checked_targets(const LanguageModel& model,
                                         const std::vector<std::string>& targets) {
  std::set<std::string> all;
  for (const auto& one : model.projections())
    all.insert(one->name.substr(one->name.rfind('.') + 1));
  for (const std::string& target : targets) {
    if (std::ranges::any_of(model.projections(),
                            [&](const auto& one) { return is_target(*one, target); }))
      continue;
    std::string names;
    for (const std::string& name : all) names += concat(names.empty() ? "" : ", ", name);
    throw Error(ErrorKind::invalid, concat("lora.targets has ", store::in_quotes(target),
                                           ", but this model's layers are ", names));
  }
  if (!targets.empty()) all = {targets.begin(), targets.end()};
  return {all.begin(), all.end()};
}

}  // namespace

LoraSettings add_lora(LanguageModel& model, LoraSettings settings, const Path& base) {
  settings.targets = checked_targets(model, settings.targets);
  settings.alpha = settings.alpha.value_or(2.0 * static_cast<double>(settings.rank));
  for (const torch::Tensor& weights : model.parameters()) weights.requires_grad_(false);
  SavedModel& saved = model.to_save();
  saved.weights.clear();
  for (const std::unique_ptr<Projection>& layer : model.projections()) {
    if (std::ranges::none_of(settings.targets,
                             [&](const auto& one) { return is_target(*layer, one); }))
      continue;
    const std::string name = "base_model.model." + layer->name;
    const double bound = 1 / std::sqrt(static_cast<double>(layer->inputs()));
    layer->lora_a =
        model.add_weights(name + ".lora_A.weight",
                          torch::empty({settings.rank, layer->inputs()}).uniform_(-bound, bound));
    layer->lora_b =
        model.add_weights(name + ".lora_B.weight", torch::zeros({layer->outputs(), settings.rank}));
    layer->scale = *settings.alpha / static_cast<double>(settings.rank);
    layer->dropout = settings.dropout;
  }
  const Json config{{"peft_type", "LORA"},
                    {"task_type", "CAUSAL_LM"},
                    {"base_model_name_or_path", base.native()},
                    {"r", settings.rank},
                    {"lora_alpha", *settings.alpha},
                    {"lora_dropout", settings.dropout},
                    {"target_modules", settings.targets},
                    {"fan_in_fan_out", model.config().family->is_gpt2},
                    {"bias", "none"},
                    {"inference_mode", true}};
  saved.weights_file = adapter_weights_file;
  // Transformers would learn the tokenizer's class from config.json, which an adapter must not
  // have.
  Json tokenizer =
      store::parse_json(saved.files.try_emplace("tokenizer_config.json", "{}").first->second);
  tokenizer.emplace("tokenizer_class",
                    model.config().family->is_gpt2 ? "GPT2Tokenizer" : "PreTrainedTokenizerFast");
  saved.files["tokenizer_config.json"] = tokenizer.dump(2) + "\n";
  saved.files.erase("config.json");
  saved.files.erase("generation_config.json");
  saved.files[adapter_config_file] =
      config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  return settings;
}

Path base_of_adapter(const Path& adapter) {
  std::string base;
  parse_json_file(adapter / adapter_config_file,
                  [&](const Json& file) { base = file.at("base_model_name_or_path"); });
  if (store::is_present(base)) return base;
  // A base that is an artifact lies at KEY/artifacts/VERSION/content in every store that has it.
  const Path first_store = Path(base).parent_path().parent_path().parent_path().parent_path();
  const Path in_store = Path(base).lexically_relative(first_store);
  const bool is_artifact = !in_store.empty() && store::is_key(in_store.begin()->native());
  for (Path above = absolute(adapter); is_artifact && above.has_relative_path();) {
    above = above.parent_path();
    if (std::error_code unknown; exists(above / in_store, unknown)) return above / in_store;
  }
  throw Error(ErrorKind::not_found, concat("this is an adapter for the model in ", base,
                                           ", which is not here; name its folder with --model"));
}

LoraSettings settings_of_adapter(const Path& adapter) {
  LoraSettings settings;
  parse_json_file(adapter / adapter_config_file, [&](const Json& file) {
    for (const char* const option : {"use_rslora", "use_dora", "rank_pattern", "alpha_pattern"}) {
      const Json value = file.value(option, Json());
      require(value.empty() || value == false, "it has ", option, ", which is not supported");
    }
    settings = {file.at("r"), file.at("lora_alpha"), 0, file.at("target_modules")};
  });
  return settings;
}

void load_lora(LanguageModel& model, const Path& adapter) {
  add_lora(model, settings_of_adapter(adapter), {});
  const SavedModel& saved = model.to_save();
  const SafetensorsFile file(adapter / saved.weights_file);
  const torch::NoGradGuard no_gradients;
  for (const std::string& name : file.names()) {
    const torch::Tensor weights = file.read(name);
    const auto target = saved.weights.find(name);
    require(target != saved.weights.end() && target->second.sizes() == weights.sizes(),
            "the adapter's ", store::in_quotes(name),
            " does not fit the model; name the one that it was trained on");
    target->second.copy_(weights);
  }
}

}  // namespace waypost::trainer
