// The table of the model families that the trainer supports. A row says which parts a family's
// layers have and what Transformers calls them, and gives the defaults of its `config.json`.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace waypost::trainer {

/// The names of a family's modules. An empty name means that it has no such part.
struct ModuleNames {
  std::string tokens = "model.embed_tokens";
  /// The learned position embedding, which a family with a rotary embedding lacks.
  std::string positions{};
  std::string layers = "model.layers";
  std::string final_norm = "model.norm";

  // The rest are the parts of each layer, in the order in which they are applied.
  std::string attention_norm = "input_layernorm";
  /// The projections of the queries, the keys and the values, or one that makes all three.
  std::vector<std::string> attention_inputs{"self_attn.q_proj", "self_attn.k_proj",
                                            "self_attn.v_proj"};
  std::string query_norm{};
  std::string key_norm{};
  std::string attention_output = "self_attn.o_proj";
  std::string attention_output_norm{};
  std::string mlp_norm = "post_attention_layernorm";
  /// The projections of the gate and of what it multiplies, or one that makes both.
  std::vector<std::string> mlp_inputs{"mlp.gate_proj", "mlp.up_proj"};
  std::string mlp_output = "mlp.down_proj";
  std::string mlp_output_norm{};
};

/// Which layers have a sliding window, where `config.json` has no `layer_types` to say so.
enum class Sliding : std::uint8_t {
  none,
  /// All of them, whatever `layer_types` says.
  all,
  /// Those from `max_window_layers` on, if `use_sliding_window` is true.
  last_layers,
  /// All but the last of every `sliding_window_pattern` layers.
  pattern,
};

enum class Biases : std::uint8_t {
  none,
  /// Only the queries, keys and values have one.
  attention_inputs,
  /// `attention_bias` and `mlp_bias` say where there are any.
  configured,
};

struct Family {
  std::string model_type;
  /// The names of its classes in Transformers that have an output layer or none.
  std::vector<std::string> architectures;
  /// Transformers' defaults, as the text of a JSON object, where they differ from Llama's.
  std::string defaults = "{}";
  ModuleNames names{};
  Biases biases = Biases::configured;
  Sliding sliding = Sliding::none;

  /// GPT-2 has layer norms with biases, transposed matrices, no gate in its MLP, dropout on its
  /// embedding, and other names in its `config.json`.
  bool is_gpt2 = false;
  /// Gemma scales its embedding by √hidden_size, and stores each norm's scale minus 1.
  bool is_gemma = false;
  /// Whether the norms of the queries and keys span all heads at once, instead of each head.
  bool norms_all_heads = false;
  bool has_residual_dropout = false;
};

std::span<const Family> model_families();

}  // namespace waypost::trainer
