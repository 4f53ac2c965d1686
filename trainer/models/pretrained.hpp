// Makes a `LanguageModel` with its weights: those of a Hugging Face folder, or random ones.
#pragma once

#include <memory>
#include <string>

#include "trainer/models/language_model.hpp"
#include "trainer/models/model_folder.hpp"
#include "trainer/models/weight_use.hpp"

namespace waypost::trainer {

struct Pretrained {
  std::shared_ptr<LanguageModel> model;
  /// A hash of the config, the tokenizer and the weights. It does not depend on where they are
  /// stored or on how they are sharded.
  std::string hash;
};

/// Reads `model.safetensors`, or the shards that its index names. Throws `invalid` for a tensor
/// that is missing, has another shape than the config says, or has no place in the model.
Pretrained load_pretrained(const ModelFolder& folder, WeightUse use);

/// Makes a GPT-2 without biases, with weights drawn from LibTorch's default generator. `config` is
/// the `config.json` that is saved with it.
std::shared_ptr<LanguageModel> make_untrained_gpt2(const Json& config);

}  // namespace waypost::trainer
