// The `finetune` recipe: trains a pretrained model, whole or with LoRA, on plain text, on prompts
// with completions, or on tokens. recipe.hpp declares the entry point, and trainer/text/ reads the
// data.

#include <cmath>
#include <set>

#include "store/base/hash.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/loop/training_state.hpp"
#include "trainer/models/lora.hpp"
#include "trainer/models/pretrained.hpp"
#include "trainer/program/recipe.hpp"

namespace waypost::trainer {
namespace {

constexpr std::int64_t default_context = 512;
constexpr std::int64_t held_out_tokens_max = 1'000'000;
constexpr std::int64_t held_out_records_max = 5000;
constexpr const char* split_setting = "split master weights";

ModelFolder open_model(const ModelSettings& settings) {
  ModelFolder folder(settings.path);
  ModelConfig& model = folder.config;
  require(settings.context <= model.context, "model.context is ", settings.context.value_or(0),
          ", but this model takes ", model.context, " tokens at most; lower it");
  if (settings.dropout)
    model.attention_dropout = model.embedding_dropout = model.residual_dropout = *settings.dropout;
  return folder;
}

/// Returns the version that the user chose, else that of the key's checkpoint, else the newest. A
/// checkpoint of version 1 does not record its version.
std::int64_t data_version_for(const Config& config) {
  if (config.data.version) return *config.data.version;
  const std::optional<Value> saved = last_fixed_settings(config.arguments.tracking);
  if (!saved) return newest_data_version;
  return store::optional_field<std::int64_t>(store::parse_json(saved->json()), "data.version")
      .value_or(1);
}

/// A checkpoint's optimizer state fits only the types that its weights were held in, so a run keeps
/// those even if its precision changes.
WeightUse weight_use_for(const Config& config) {
  const bool is_bf16 = config.arguments.precision == Precision::bf16;
  if (config.lora.rank > 0) return is_bf16 ? WeightUse::frozen_in_bf16 : WeightUse::frozen;
  const std::optional<Value> saved = last_fixed_settings(config.arguments.tracking);
  const bool is_split =
      saved ? store::optional_field<bool>(store::parse_json(saved->json()), split_setting)
                  .value_or(false)
            : is_bf16;
  return is_split ? WeightUse::trained_in_bf16 : WeightUse::trained;
}

/// Returns null for an empty list, since null also matches a checkpoint that lacks the setting.
Value list_or_null(const std::vector<std::string>& names) {
  return names.empty() ? Value() : Value::list({names.begin(), names.end()});
}

void check_data_settings(const DataSettings& data, std::int64_t version) {
  require(version > 1 || data.fields.inputs.empty(),
          "this run has data.version=1, which joins no field to the prompt; leave out "
          "data.input_fields, or use another key");
  require(version == 1 || data.eval_path.empty() || data.held_out <= 0,
          "data.eval_path and data.held_out both say what to evaluate on; leave out one");
}

/// A file that is trained on cannot also say how well the model generalizes.
void require_separate_files(const DataSettings& data) {
  if (data.eval_path.empty()) return;
  const std::vector<Path> training = find_data(data.path).files;
  // To name one file twice is a deliberate way to test a set-up.
  if (training.size() == 1) return;
  std::set<Path> trained_on;
  for (const Path& file : training) trained_on.insert(weakly_canonical(absolute(file)));
  for (const Path& file : find_data(data.eval_path).files) {
    require(!trained_on.contains(weakly_canonical(absolute(file))), file,
            " is in both data.path and data.eval_path; name the training files with a pattern");
  }
}

/// The files of one path, as tokens.
class Examples {
 public:
  Examples(const RecipeContext& recipe, const std::string& path, const ModelFolder& folder,
           std::int64_t version)
      : path_(path), version_(version), packs_(recipe.config->data.packs) {
    const DataSettings& data = recipe.config->data;
    const std::optional<std::int64_t> chosen = recipe.config->model.context;
    context_ = chosen.value_or(std::min(default_context, folder.config.context));
    const bool cuts = chosen || version == 1;
    const Tokenizing how{.format = data.format,
                         .fields = data.fields,
                         .end_tokens = folder.end_tokens,
                         .context = cuts ? context_ : folder.config.context,
                         .cuts = cuts,
                         .version = version,
                         .vocabulary_size = static_cast<std::size_t>(folder.config.vocab_size)};
    const std::string cache_key =
        store::dump({how.format, how.fields.prompt, how.fields.completion, how.fields.inputs,
                     how.fields.ignored, how.end_tokens, how.context, cuts, version,
                     how.vocabulary_size, store::content_hash(folder.files.at("tokenizer.json"))});
    file_ = recipe.tokens(path, cache_key,
                          [&](const DataSource& files, const Path& into, const CancelCheck& check) {
                            write_tokens(files, into, *folder.tokenizer, how, check);
                          });
    if (!cuts)
      context_ = std::max(file_->notes().value("longest", context_), packs_ ? context_ : 0);
    note_what_is_not_learned(recipe);
  }

  [[nodiscard]] std::string hash() const { return file_->notes().at("hash"); }
  [[nodiscard]] std::int64_t context() const { return context_; }

  /// Returns one part of the file, of which `share` is held out. Throws `invalid` if it is empty.
  [[nodiscard]] std::unique_ptr<TokenDataset> part(Part part, std::optional<double> share) const {
    const bool has_records = file_->notes().at("has_records");
    const std::int64_t size = has_records ? file_->group_count() : file_->token_count();
    std::int64_t held_out = std::llround(static_cast<double>(size) * share.value_or(0.1));
    if (!share)
      held_out = std::min(held_out, has_records ? held_out_records_max : held_out_tokens_max);
    if (share != 0)
      held_out = std::min(size, std::max<std::int64_t>(held_out, has_records ? 1 : 2));
    const std::int64_t first = part == Part::held_out ? size - held_out : 0;
    const std::int64_t end = part == Part::held_out ? size : size - held_out;
    const RecordSplit split{held_out, version_ == 1};
    std::shared_ptr<const TokenRows> rows;
    if (!has_records) {
      rows = windows_of(file_, {first, end, context_, context_});
    } else {
      rows =
          packs_ ? packed_records_of(file_, split, part, context_) : records_of(file_, split, part);
    }
    if (rows->size() > 0) return std::make_unique<TokenDataset>(rows);
    std::string cure = "add more";
    if (count("left_out") > 0) {
      cure = "raise model.context";
    } else if (size > 0 && share != 0 && share != 1) {
      cure += ", or set data.held_out=0";
    }
    throw Error(ErrorKind::invalid,
                concat(path_, " has ",
                       store::pluralize(static_cast<std::uint64_t>(size),
                                        has_records ? "usable example" : "token"),
                       ", too few; ", cure));
  }

 private:
  [[nodiscard]] std::uint64_t count(const char* note) const {
    return file_->notes().value(note, std::uint64_t{0});
  }

  void note_what_is_not_learned(const RecipeContext& recipe) const {
    const auto note = [&](const auto&... parts) {
      recipe.note(concat("waypost: ", path_, ": ", parts...));
    };
    const auto examples = [this](const char* name) {
      return store::pluralize(count(name), "example");
    };
    if (count("cut") + count("left_out") > 0) {
      note("with model.context=", context_, ", ", examples("cut"), " cut short, and ",
           count("left_out"), " left out because none of the completion fits");
    }
    if (count("empty") > 0) note("the completion is empty in ", examples("empty"));
    if (count("unlabelled") > 0)
      note(examples("unlabelled"), " left out, in which the loss would count no token");
    std::string unused;
    for (const Json& name : file_->notes().value("unused_fields", Json()))
      unused += concat(unused.empty() ? "" : ", ", store::in_quotes(name.get<std::string>()));
    if (!unused.empty()) note("the model does not see these fields: ", unused);
  }

  std::string path_;
  std::int64_t version_;
  bool packs_;
  std::int64_t context_ = 0;
  std::shared_ptr<const TokenFile> file_;
};

void add_model(RecipeOutputs& outputs, const Config& config, const ModelFolder& folder,
               bool is_dry_run) {
  const Pretrained pretrained =
      load_pretrained(folder, is_dry_run ? WeightUse::checked : outputs.weight_use);
  outputs.model = pretrained.model;
  if (!is_dry_run) outputs.fixed_contents["model.path"] = pretrained.hash;
  outputs.derived_parameters.emplace_back("model.hash", pretrained.hash);
  outputs.fixed_settings.emplace_back("lora.rank", config.lora.rank);
  if (config.lora.rank == 0) return;
  const LoraSettings lora = add_lora(*outputs.model, config.lora, folder.path);
  outputs.fixed_settings.emplace_back("lora.targets",
                                      Value::list({lora.targets.begin(), lora.targets.end()}));
  // Alpha is stored as a ratio, so that a change of `lora.rank` alone is reported under that name.
  outputs.fixed_settings.emplace_back("lora.alpha/lora.rank",
                                      *lora.alpha / static_cast<double>(lora.rank));
}

}  // namespace

RecipeOutputs prepare_finetune(const RecipeContext& recipe) {
  const Config& config = *recipe.config;
  const DataSettings& data = config.data;
  std::optional<ModelFolder> folder;
  std::int64_t version = 0;
  WeightUse weight_use{};
  recipe.world.together([&] {
    folder.emplace(open_model(config.model));
    if (recipe.world.rank() != 0) return;
    weight_use = weight_use_for(config);
    version = data_version_for(config);
    check_data_settings(data, version);
    require_separate_files(data);
  });
  version = std::stoll(recipe.world.broadcast(std::to_string(version)));
  const std::optional<double> held_out = data.eval_path.empty() ? data.held_out : 0;
  RecipeOutputs outputs;
  outputs.weight_use = static_cast<WeightUse>(
      std::stoi(recipe.world.broadcast(std::to_string(static_cast<int>(weight_use)))));
  outputs.fixed_settings = {{"recipe", config.recipe},
                            {"data.version", version > 1 ? Value(version) : Value()},
                            {"data.held_out", data.held_out ? Value(*data.held_out) : Value()},
                            {"data.format", data.format},
                            {"data.pack", data.packs ? Value(true) : Value()},
                            {"data.prompt_field", data.fields.prompt},
                            {"data.completion_field", data.fields.completion},
                            {"data.input_fields", list_or_null(data.fields.inputs)},
                            {"data.ignored_fields", list_or_null(data.fields.ignored)}};
  if (outputs.weight_use == WeightUse::trained_in_bf16)
    outputs.fixed_settings.emplace_back(split_setting, true);
  // The model comes before the data, which can take long, so that a fault in it is reported at
  // once.
  recipe.world.together([&] { add_model(outputs, config, *folder, recipe.is_dry_run); });

  const Examples examples(recipe, data.path, *folder, version);
  std::optional<Examples> others;
  if (!data.eval_path.empty()) others.emplace(recipe, data.eval_path, *folder, version);
  recipe.world.together([&] {
    outputs.training = examples.part(Part::training, held_out);
    if (held_out != 0) outputs.validation = examples.part(Part::held_out, held_out);
    if (others) outputs.validation = others->part(Part::held_out, 1);
    if (recipe.world.rank() != 0 || config.eval_prompt.empty()) return;
    require(outputs.validation != nullptr,
            "eval.prompt is continued at each evaluation, and with data.held_out=0 there is none; "
            "leave out one of them");
    Generation generation;
    generation.folder = folder->path;
    generation.prompt = config.eval_prompt;
    outputs.prompt = prompt_for(generation, *folder);
  });
  const std::int64_t context = std::max(examples.context(), others ? others->context() : 0);
  outputs.context = context;
  outputs.fixed_settings.emplace_back("model.context", context);
  outputs.fixed_contents["data.path"] = examples.hash();
  outputs.fixed_contents["data.eval_path"] = others ? others->hash() : "";
  outputs.derived_parameters.insert(
      outputs.derived_parameters.end(),
      {{"data.hash", examples.hash()}, {"data.version", version}, {"model.context", context}});
  outputs.model_config = folder->config;
  outputs.tokenizer = std::move(folder->tokenizer);
  return outputs;
}

}  // namespace waypost::trainer
