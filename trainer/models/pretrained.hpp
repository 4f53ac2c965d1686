#pragma once

#include <memory>
#include <string>

#include "trainer/models/language_model.hpp"
#include "trainer/models/model_folder.hpp"

namespace waypost::trainer {

struct Pretrained {
  std::shared_ptr<LanguageModel> model;
  /// Of the config, the tokenizer and the weights, wherever they lie and however they are sharded.
  std::string hash;
};

/// Reads `model.safetensors`, or the shards that its index names. Throws `invalid` for a tensor
/// that is missing, has another shape than the config says, or has no place in the model.
Pretrained load_pretrained(const ModelFolder& folder);

/// GPT-2's architecture without biases, with weights drawn from LibTorch's default generator.
/// `config` is the `config.json` that is saved with it.
std::shared_ptr<LanguageModel> make_untrained_gpt2(const store::Json& config);

}  // namespace waypost::trainer
