// `waypost generate`: loads a model or an adapter, and prints a continuation of a prompt or, for a
// chat model, the reply to it. The command finds the checkpoint's folder and passes its options on
// as `name=value` arguments. The recipes make their samples with the same functions.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "trainer/models/model_folder.hpp"
#include "trainer/models/sampling.hpp"

namespace waypost::trainer {

struct Generation {
  /// The folder of a whole model, or of an adapter.
  std::string folder;
  /// For an adapter, the base model's folder to use in place of the one that it names.
  std::string base;
  /// The hash that the base model must have, or empty if it is not known.
  std::string base_hash;
  std::string prompt;
  /// The system message of a chat, or empty for the template's own.
  std::string system;
  /// Whether the prompt is continued as it is, even if the model has a chat template.
  bool is_raw = false;
  std::int64_t tokens = 200;
  std::optional<std::int64_t> seed;
  Sampling sampling;
};

/// What a model is given to continue.
struct Prompt {
  Tokens tokens;
  /// Any of these ends the continuation.
  Tokens end_tokens{};
  /// Whether the text became a user's message, so that the continuation is the reply.
  bool is_chat = false;
  /// Whether the continuation is the start of a text or of a reply.
  bool starts_text = false;
};

/// Applies the chat template if there is one. Throws `invalid` if the prompt does not suit the
/// model.
Prompt prompt_for(const Generation& generation, const ModelFolder& model);

/// Passes the bytes of up to `tokens` tokens to `on_bytes`, for as long as that returns true. It
/// leaves the model in evaluation mode.
void continue_prompt(LanguageModel& model, const Tokenizer& tokenizer, const Prompt& prompt,
                     const Sampling& sampling, std::int64_t tokens,
                     const std::function<bool(std::string_view)>& on_bytes);

/// Parses the arguments that `waypost generate` passes on. Throws `invalid` for a bad one.
Generation parse_generation(std::span<const std::string> assignments);

/// Prints the prompt and then its continuation, or only the reply, as it comes.
void generate(const Generation& generation);

}  // namespace waypost::trainer
