// The `char_lm` recipe: trains a small GPT from scratch on the characters of a text, and
// holds out its last tenth. recipe.hpp declares the entry point.

#include <algorithm>
#include <map>

#include "store/base/hash.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/models/pretrained.hpp"
#include "trainer/program/recipe.hpp"

namespace waypost::trainer {
namespace {

/// A text's characters in sorted order, so that two texts with the same ones can train one model.
struct Alphabet {
  explicit Alphabet(std::string_view as_they_appear) {
    std::map<std::string_view, std::size_t> first_seen;
    for_each_character(as_they_appear, [&](std::string_view character) {
      first_seen.emplace(character, first_seen.size());
    });
    numbers.resize(first_seen.size());
    Token number = 0;
    for (const auto& [character, index] : first_seen) {
      characters += character;
      numbers[index] = number++;
    }
  }

  std::string characters;
  /// Maps a character's number in the token file, which goes by first appearance, to its sorted
  /// one.
  Tokens numbers;
};

Json gpt2_config(const ModelSettings& settings, const Alphabet& alphabet) {
  return {{"model_type", "gpt2"},
          {"architectures", {"GPT2LMHeadModel"}},
          {"vocab_size", alphabet.numbers.size()},
          {"n_positions", *settings.context},
          {"n_layer", settings.layers},
          {"n_head", settings.heads},
          {"n_embd", settings.width},
          {"activation_function", "gelu"},
          {"attn_pdrop", *settings.dropout},
          {"embd_pdrop", *settings.dropout},
          {"resid_pdrop", *settings.dropout},
          {"bos_token_id", nullptr},
          {"eos_token_id", nullptr}};
}

std::shared_ptr<LanguageModel> make_model(const ModelSettings& settings, const Alphabet& alphabet) {
  std::shared_ptr<LanguageModel> model = make_untrained_gpt2(gpt2_config(settings, alphabet));
  auto& files = model->to_save().files;
  files["tokenizer.json"] = store::dump(character_tokenizer(alphabet.characters));
  files["tokenizer_config.json"] = R"({"tokenizer_class": "PreTrainedTokenizerFast"})";
  return model;
}

}  // namespace

RecipeOutputs prepare_char_lm(const RecipeContext& recipe) {
  const Config& config = *recipe.config;
  const std::shared_ptr<const TokenFile> text =
      recipe.tokens(config.data.path, "characters", write_characters);
  const std::int64_t context = *config.model.context;
  const std::int64_t size = text->token_count();
  const std::int64_t training_size = size * 9 / 10;
  RecipeOutputs outputs;
  recipe.world.together([&] {
    require(training_size > context && size - training_size >= 2, config.data.path, " has ",
            store::pluralize(static_cast<std::uint64_t>(size), "character"),
            ", too few for a context of ", context,
            "; use a longer text or a smaller model.context");
    const Alphabet alphabet(text->notes().at("alphabet").get<std::string>());
    outputs = {.model = recipe.is_dry_run ? nullptr : make_model(config.model, alphabet),
               .model_config = parse_model_config(gpt2_config(config.model, alphabet)),
               .tokenizer = Tokenizer(character_tokenizer(alphabet.characters)),
               // A window starts at every character. The held-out ones predict each character once.
               .training = std::make_unique<TokenDataset>(windows_of(
                   text, {0, training_size, context + 1, 1, context + 1, alphabet.numbers})),
               .validation = std::make_unique<TokenDataset>(windows_of(
                   text, {training_size, size, context + 1, context, 2, alphabet.numbers})),
               .fixed_settings = {{"recipe", config.recipe},
                                  {"model.layers", config.model.layers},
                                  {"model.heads", config.model.heads},
                                  {"model.width", config.model.width},
                                  {"model.context", context}},
               .fixed_contents = {{"data.path", store::content_hash(alphabet.characters)}},
               .derived_parameters = {{"data.hash", text->notes().at("hash").get<std::string>()}}};
    if (config.eval_prompt.empty()) return;
    for_each_character(config.eval_prompt, [&](std::string_view character) {
      require(alphabet.characters.find(character) != std::string::npos, "eval.prompt has ",
              store::in_quotes(character), ", which is not in the text; leave it out");
    });
    outputs.prompt = Prompt{.tokens = outputs.tokenizer->encode(config.eval_prompt)};
  });
  outputs.context = context;
  return outputs;
}

}  // namespace waypost::trainer
