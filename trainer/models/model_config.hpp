// Reads a Hugging Face `config.json` into the options of the one decoder in language_model.hpp.
//
// To add a family, give it a row in families.cpp, and an option here if it computes anything new.
// tests/trainer/test_models.py compares each family with Transformers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/layers.hpp"
#include "store/base/json.hpp"
#include "trainer/models/families.hpp"
#include "trainer/models/rotary.hpp"

namespace waypost::trainer {

using kernels::Activation;

struct ModelConfig {
  /// Returns the factor on this layer's products of queries and keys.
  [[nodiscard]] double attention_scale(std::size_t layer) const;
  [[nodiscard]] std::int64_t query_size() const { return heads * head_dim; }
  [[nodiscard]] std::int64_t kv_size() const { return kv_heads * head_dim; }

  const Family* family = nullptr;
  /// The type that the file says the weights are stored in, as PyTorch names it.
  std::string stored_type;
  std::int64_t vocab_size = 0;
  /// The most tokens that the model takes at once.
  std::int64_t context = 0;
  std::int64_t layers = 0;
  std::int64_t hidden_size = 0;
  std::int64_t intermediate_size = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  Activation activation = Activation::gelu;
  double norm_epsilon = 0;
  /// Whether the output layer uses the weights of the token embedding.
  bool is_tied = false;
  /// The token whose embedding gets no gradient, or -1.
  std::int64_t padding_token = -1;

  bool has_attention_input_bias = false;
  bool has_attention_output_bias = false;
  bool has_mlp_bias = false;

  /// Scores are divided by the square root of this, which is usually `head_dim`.
  double score_divisor = 1;
  /// Whether they are also divided by the layer's number, counted from 1.
  bool scales_by_layer = false;
  /// Unless one of these is 0, each score or logit x counts as cap × tanh(x / cap).
  double score_cap = 0;
  double logit_cap = 0;

  /// For each layer, whether a token attends only to the last `window` tokens, itself included.
  std::vector<bool> is_sliding;
  std::int64_t window = 0;
  /// Both are empty in a model that learns its positions.
  Rotary rotary;
  Rotary sliding_rotary;

  double attention_dropout = 0;
  /// These two apply only in the families that have such dropout.
  double embedding_dropout = 0;
  double residual_dropout = 0;
};

/// A field that the file leaves out gets Transformers' default. Throws `invalid`, naming the field,
/// for anything that is not supported.
ModelConfig parse_model_config(const Json& file);

}  // namespace waypost::trainer
