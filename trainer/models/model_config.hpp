// Reads a Hugging Face `config.json` into one struct for all families of models. This is the place
// to support another activation's name, kind of rotary scaling or option of Transformers.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/layers.hpp"
#include "store/base/json.hpp"

namespace waypost::trainer {

enum class Family : std::uint8_t { gpt2, llama };
using kernels::Activation;

/// A rotary position embedding, with its scaling already applied.
struct Rotary {
  /// The angle that one position adds, for each pair of a head's elements.
  std::vector<double> frequencies;
  /// The factor on the cosines and sines, which YaRN calls the attention factor.
  double gain = 1;
};

struct ModelConfig {
  /// Returns the factor on this layer's products of queries and keys.
  [[nodiscard]] double attention_scale(std::size_t layer) const;

  Family family = Family::gpt2;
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
  double attention_dropout = 0;

  // Only GPT-2 has these.
  double embedding_dropout = 0;
  double residual_dropout = 0;
  bool scales_by_head_dim = true;
  bool scales_by_layer = false;

  // Only Llama has these.
  bool has_attention_bias = false;
  bool has_mlp_bias = false;
  Rotary rotary;
};

/// A field that the file leaves out gets Transformers' default. Throws `invalid`, naming the field,
/// for anything that is not supported.
ModelConfig parse_model_config(const Json& file);

}  // namespace waypost::trainer
