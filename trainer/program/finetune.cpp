#include <cmath>

#include "store/hash.hpp"
#include "trainer/models/lora.hpp"
#include "trainer/models/pretrained.hpp"
#include "trainer/program/recipe.hpp"
#include "trainer/program/token_datasets.hpp"

namespace waypost::trainer {
namespace {

using store::concat;

constexpr std::int64_t default_context = 512;
constexpr std::int64_t held_out_tokens_max = 1'000'000;
constexpr std::int64_t held_out_records_max = 5000;

ModelFolder open_model(const ModelSettings& settings) {
  ModelFolder folder(settings.path);
  ModelConfig& model = folder.config;
  if (settings.context > model.context) {
    throw Error(ErrorKind::invalid,
                concat("model.context is ", *settings.context, ", but this model ", "takes ",
                       model.context, " tokens at most; lower it"));
  }
  if (settings.dropout)
    model.attention_dropout = model.embedding_dropout = model.residual_dropout = *settings.dropout;
  return folder;
}

/// One data file, as tokens.
class Examples {
 public:
  Examples(const Preparation& preparation, const std::string& path, const ModelFolder& folder,
           std::int64_t context)
      : path_(path), context_(context) {
    const DataSettings& data = preparation.config->data;
    Tokenizing how{data.format, data.prompt_field, data.completion_field, std::nullopt, context};
    if (!folder.end_tokens.empty()) how.end_token = folder.end_tokens.front();
    const std::string recipe =
        store::dump({how.format, how.prompt_field, how.completion_field, how.end_token.value_or(-1),
                     context, store::content_hash(folder.files.at("tokenizer.json"))});
    file_ = preparation.tokens(path, recipe, [&](const store::Path& into, const KeepGoing& check) {
      write_tokens(path, into, *folder.tokenizer, how, check);
    });
    const auto cut = file_->notes().value("cut", std::uint64_t{0});
    const auto left_out = file_->notes().value("left_out", std::uint64_t{0});
    if (cut + left_out == 0) return;
    preparation.note(concat("waypost: ", path, ": with model.context=", context, ", ",
                            store::count_of(cut, "example"), " cut short, and ", left_out,
                            " left out for want of a completion that fits"));
  }

  [[nodiscard]] std::string hash() const { return file_->notes().at("hash"); }

  /// The file's first part, or its last, which is `share` of it.
  [[nodiscard]] std::unique_ptr<Dataset> part(bool is_last, std::optional<double> share) const {
    const bool has_records = file_->notes().at("has_records");
    const std::int64_t size = has_records ? file_->record_count() : file_->token_count();
    std::int64_t last_size = std::llround(static_cast<double>(size) * share.value_or(0.1));
    if (!share)
      last_size = std::min(last_size, has_records ? held_out_records_max : held_out_tokens_max);
    if (share != 0) last_size = std::max<std::int64_t>(last_size, has_records ? 1 : 2);
    const std::int64_t border = std::max<std::int64_t>(size - last_size, 0);
    const std::int64_t first = is_last ? border : 0;
    const std::int64_t end = is_last ? size : border;
    std::unique_ptr<Dataset> examples = has_records
                                            ? records_of(file_, first, end)
                                            : windows_of(file_, {first, end, context_, context_});
    if (examples->size() > 0) return examples;
    std::string cure = "add more";
    if (file_->notes().value("left_out", 0) > 0) {
      cure = "raise model.context";
    } else if (size > 0 && share != 0 && share != 1) {
      cure += ", or set data.held_out=0";
    }
    throw Error(ErrorKind::invalid,
                concat(path_, " has ",
                       store::count_of(static_cast<std::uint64_t>(size),
                                       has_records ? "usable example" : "token"),
                       ", too few; ", cure));
  }

 private:
  std::string path_;
  std::int64_t context_;
  std::shared_ptr<const TokenFile> file_;
};

void add_model(Prepared& prepared, const Config& config, const ModelFolder& folder) {
  const Pretrained pretrained = load_pretrained(folder);
  prepared.model = pretrained.model;
  prepared.fixed_contents["model.path"] = pretrained.hash;
  prepared.found.emplace_back("model.hash", pretrained.hash);
  prepared.fixed_settings.emplace_back("lora.rank", config.lora.rank);
  if (config.lora.rank == 0) return;
  const LoraSettings lora = add_lora(*prepared.model, config.lora, folder.path);
  prepared.fixed_settings.emplace_back("lora.targets",
                                       Value::list({lora.targets.begin(), lora.targets.end()}));
  // As a ratio, so that another rank is refused under its own name.
  prepared.fixed_settings.emplace_back("lora.alpha/lora.rank",
                                       *lora.alpha / static_cast<double>(lora.rank));
}

}  // namespace

Prepared prepare_finetune(const Preparation& preparation) {
  const Config& config = *preparation.config;
  const DataSettings& data = config.data;
  std::optional<ModelFolder> folder;
  preparation.world.together([&] { folder.emplace(open_model(config.model)); });
  const std::int64_t context =
      config.model.context.value_or(std::min(default_context, folder->config.context));
  const std::optional<double> held_out = data.eval_path.empty() ? data.held_out : 0;
  Prepared prepared;
  prepared.fixed_settings = {{"recipe", config.recipe},
                             {"model.context", context},
                             {"data.held_out", data.held_out ? Value(*data.held_out) : Value()},
                             {"data.format", data.format},
                             {"data.prompt_field", data.prompt_field},
                             {"data.completion_field", data.completion_field}};
  // Before the data, which can take long, so that a fault in the model is told at once.
  preparation.world.together([&] { add_model(prepared, config, *folder); });

  const Examples examples(preparation, data.path, *folder, context);
  std::optional<Examples> others;
  if (!data.eval_path.empty()) others.emplace(preparation, data.eval_path, *folder, context);
  preparation.world.together([&] {
    prepared.training = examples.part(/*is_last=*/false, held_out);
    if (held_out != 0) prepared.validation = examples.part(/*is_last=*/true, held_out);
    if (others) prepared.validation = others->part(/*is_last=*/true, 1);
  });
  prepared.fixed_contents["data.path"] = examples.hash();
  prepared.fixed_contents["data.eval_path"] = others ? others->hash() : "";
  prepared.found.insert(prepared.found.end(),
                        {{"data.hash", examples.hash()}, {"model.context", context}});
  return prepared;
}

}  // namespace waypost::trainer
