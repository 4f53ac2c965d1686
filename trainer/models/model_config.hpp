#pragma once

#include <cstdint>
#include <vector>

#include "store/base/json.hpp"

namespace waypost::trainer {

enum class Family : std::uint8_t { gpt2, llama };
enum class Activation : std::uint8_t { gelu, gelu_tanh, relu, silu };

struct Rotary {
  /// The angle that one position adds, for each pair of a head's elements.
  std::vector<double> frequencies;
  /// On the cosines and sines.
  double gain = 1;
};

/// What Hugging Face's `config.json` says, in one form for both families.
struct ModelConfig {
  [[nodiscard]] double attention_scale(std::size_t layer) const;

  Family family = Family::gpt2;
  std::int64_t vocab_size = 0;
  std::int64_t context = 0;
  std::int64_t layers = 0;
  std::int64_t hidden_size = 0;
  std::int64_t intermediate_size = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  Activation activation = Activation::gelu;
  double norm_epsilon = 0;
  bool is_tied = false;
  double attention_dropout = 0;

  // GPT-2's.
  double embedding_dropout = 0;
  double residual_dropout = 0;
  bool scales_by_head_dim = true;
  bool scales_by_layer = false;

  // Llama's.
  bool has_attention_bias = false;
  bool has_mlp_bias = false;
  Rotary rotary;
};

/// What the file leaves out has Transformers' default. Throws `invalid`, naming what is not
/// supported.
ModelConfig parse_model_config(const store::Json& file);

}  // namespace waypost::trainer
