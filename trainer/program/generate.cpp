#include "trainer/program/generate.hpp"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <limits>
#include <random>

#include <torch/utils.h>

#include "trainer/base/device.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/models/lora.hpp"
#include "trainer/models/pretrained.hpp"
#include "trainer/program/chat_prompt.hpp"
#include "trainer/program/setting_table.hpp"

namespace waypost::trainer {
namespace {

/// Prints only whole characters, though a token may end inside one. Invalid bytes become U+FFFD. On
/// a terminal, all control characters but line ends and tabs are escaped.
class TextPrinter {
 public:
  void print(std::string_view bytes, bool is_last = false) {
    pending_ += bytes;
    std::string shown;
    for_each_character(std::exchange(pending_, {}), [&](std::string_view character) {
      if (!pending_.empty()) shown += replacement;
      pending_.clear();
      if (!store::is_utf8(character)) {
        pending_ = character;  // If it is the last, the next token may complete it.
      } else if (is_terminal_ && character != "\n" && character != "\t") {
        shown += store::escape_controls(character);
      } else {
        shown += character;
      }
    });
    if (is_last) shown += concat(pending_.empty() ? "" : replacement, "\n");
    std::cout << shown << std::flush;
  }

 private:
  static constexpr std::string_view replacement = "\xEF\xBF\xBD";
  bool is_terminal_ = isatty(STDOUT_FILENO) != 0;
  std::string pending_;
};

Path base_for(const Generation& generation) {
  return generation.base.empty() ? base_of_adapter(generation.folder) : Path(generation.base);
}

/// Whether the prompt begins with a special token, and so has its markers written by hand.
bool has_own_markers(const std::string& prompt, const Tokenizer& tokenizer) {
  const Tokens tokens = tokenizer.encode(store::trim(prompt));
  return !tokens.empty() && tokenizer.added_token(std::string(tokenizer.token_bytes(tokens[0])));
}

/// Returns nothing if the prompt is to be continued as it is. An adapter's template comes before
/// that of its base model.
std::optional<ChatPrompt> chat_for(const Generation& generation, const ModelFolder& model) {
  const bool is_message = !generation.is_raw && !generation.prompt.empty() &&
                          !has_own_markers(generation.prompt, *model.tokenizer);
  for (const Path& folder : {Path(generation.folder), model.path}) {
    if (is_message && has_chat_template(folder))
      return chat_prompt(folder, generation.system, generation.prompt);
  }
  require(generation.system.empty(),
          "--system needs a model with a chat template, and a --prompt without markers");
  return std::nullopt;
}

Tokens raw_prompt(const std::string& text, const ModelFolder& model) {
  Tokens prompt = model.tokenizer->opening_for(text);
  std::ranges::copy(model.tokenizer->encode(text), std::back_inserter(prompt));
  if (prompt.empty() && model.start_token) prompt = {*model.start_token};
  require(!prompt.empty(), "this model needs some text to start from; add --prompt TEXT");
  return prompt;
}

}  // namespace

Prompt prompt_for(const Generation& generation, const ModelFolder& model) {
  const std::optional<ChatPrompt> chat = chat_for(generation, model);
  Prompt prompt{.tokens = chat ? chat->tokens : raw_prompt(generation.prompt, model),
                .end_tokens = model.end_tokens,
                .is_chat = chat.has_value(),
                .starts_text = chat || generation.prompt.empty()};
  if (chat) std::ranges::copy(chat->end_tokens, std::back_inserter(prompt.end_tokens));
  return prompt;
}

void continue_prompt(LanguageModel& model, const Tokenizer& tokenizer, const Prompt& prompt,
                     const Sampling& sampling, std::int64_t tokens,
                     const std::function<bool(std::string_view)>& on_bytes) {
  std::int64_t left = tokens;
  sample(model, prompt.tokens, sampling, [&](Token token) {
    if (std::ranges::count(prompt.end_tokens, token) > 0) return false;
    const bool is_first = left == tokens && prompt.starts_text;
    return on_bytes(is_first ? tokenizer.first_token_bytes(token) : tokenizer.token_bytes(token)) &&
           --left > 0;
  });
}

Generation parse_generation(std::span<const std::string> assignments) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  Generation generation;
  SettingTable table;
  table.add_text("folder", generation.folder);
  table.add_text("base_hash", generation.base_hash);
  table.add_text("--model", generation.base);
  table.add_text("--prompt", generation.prompt);
  table.add_text("--system", generation.system);
  table.add_flag("--raw", generation.is_raw);
  table.add_integer("--tokens", generation.tokens, 1, most);
  table.add_integer("--seed", generation.seed, 0, most);
  table.add_real("--temperature", generation.sampling.temperature, 0, unlimited);
  table.add_integer("--top-k", generation.sampling.top_k, 0, most);
  table.add_real("--top-p", generation.sampling.top_p, 0, unlimited);
  for (const std::string& assignment : assignments) table.read_override(assignment);
  require(store::is_utf8(generation.prompt) && store::is_utf8(generation.system),
          "the prompt is not UTF-8; check the terminal's encoding");
  return generation;
}

void generate(const Generation& generation) {
  const torch::Device device = take_device("auto", World());
  const bool is_adapter = store::is_present(Path(generation.folder) / adapter_config_file);
  require(is_adapter || generation.base.empty(),
          "this is a whole model, not a LoRA adapter; leave out --model");
  const ModelFolder folder(is_adapter ? base_for(generation) : Path(generation.folder));
  const auto [model, hash] = load_pretrained(folder, WeightUse::frozen);
  require(!is_adapter || generation.base_hash.empty() || generation.base_hash == hash, folder.path,
          " is not the model that this adapter was trained on; ",
          "name that one's folder with --model");
  if (is_adapter) load_lora(*model, generation.folder);
  model->to(device);

  const Prompt prompt = prompt_for(generation, folder);
  torch::manual_seed(static_cast<std::uint64_t>(generation.seed.value_or(std::random_device()())));
  TextPrinter printer;
  if (!prompt.is_chat) printer.print(generation.prompt);
  continue_prompt(*model, *folder.tokenizer, prompt, generation.sampling, generation.tokens,
                  [&](std::string_view bytes) {
                    printer.print(bytes);
                    return std::cout.good();
                  });
  printer.print("", /*is_last=*/true);
  if (!std::cout.good() && errno != EPIPE) store::throw_system_error("write to", "stdout");
}

}  // namespace waypost::trainer
