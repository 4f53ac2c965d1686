#include "trainer/models/model_config.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace waypost::trainer {
namespace {

Activation activation_in(const ConfigFields& file, const char* name, const char* fallback) {
  static const std::map<Json, Activation> known{
      {"gelu", Activation::gelu},           {"gelu_new", Activation::gelu_tanh},
      {"gelu_fast", Activation::gelu_tanh}, {"gelu_pytorch_tanh", Activation::gelu_tanh},
      {"relu", Activation::relu},           {"silu", Activation::silu},
      {"swish", Activation::silu}};
  const auto found = known.find(file.get(name, fallback));
  if (found == known.end()) refuse_entry(name, file.get(name), "gelu, gelu_new, relu and silu are");
  return found->second;
}

const Family& family_of(const ConfigFields& file) {
  const Json type = file.get("model_type");
  if (type == "gemma3") {
    refuse_entry("model_type", type,
                 "only its text model is, which Transformers saves with "
                 "Gemma3ForCausalLM.from_pretrained(FOLDER, key_mapping={'^language_model.': ''})"
                 ".save_pretrained(NEW_FOLDER, save_original_format=False)");
  }
  std::string supported;
  for (const Family& family : model_families()) {
    supported += concat(supported.empty() ? "" : ", ", family.model_type);
    if (type != family.model_type) continue;
    for (const Json& name : file.get("architectures", Json::array())) {
      if (std::ranges::none_of(family.architectures, [&](const auto& one) { return name == one; }))
        refuse_entry("architecture", name, family.architectures.front() + " is");
    }
    return family;
  }
  refuse_entry("model_type", type, supported + " are");
}

void parse_gpt2(const ConfigFields& file, ModelConfig& config) {
  if (file.flag("add_cross_attention", false))
    refuse_entry("add_cross_attention", true, "only decoders are");
  config.vocab_size = file.size("vocab_size", 50'257);
  config.context = file.size("n_positions", 1024);
  config.layers = file.size("n_layer", 12);
  config.hidden_size = file.size("n_embd", 768);
  config.intermediate_size = file.size("n_inner", 4 * config.hidden_size);
  config.heads = config.kv_heads = file.size("n_head", 12);
  config.head_dim = config.hidden_size / config.heads;
  if (config.hidden_size % config.heads != 0)
    refuse_entry("n_head", config.heads, "it must divide n_embd");
  config.activation = activation_in(file, "activation_function", "gelu_new");
  config.norm_epsilon = file.number("layer_norm_epsilon", 1e-5);
  config.is_tied = file.flag("tie_word_embeddings", true);
  config.attention_dropout = file.number("attn_pdrop", 0.1);
  config.embedding_dropout = file.number("embd_pdrop", 0.1);
  config.residual_dropout = file.number("resid_pdrop", 0.1);
  if (file.flag("scale_attn_weights", true))
    config.score_divisor = static_cast<double>(config.head_dim);
  config.scales_by_layer = file.flag("scale_attn_by_inverse_layer_idx", false);
  config.has_attention_input_bias = config.has_attention_output_bias = config.has_mlp_bias = true;
  config.is_sliding.resize(static_cast<std::size_t>(config.layers));
}

void parse_sizes(const ConfigFields& file, ModelConfig& config) {
  config.vocab_size = file.size("vocab_size", 32'000);
  config.context = file.size("max_position_embeddings", 2048);
  config.layers = file.size("num_hidden_layers", 32);
  config.hidden_size = file.size("hidden_size", 4096);
  config.intermediate_size = file.size("intermediate_size", 11'008);
  config.heads = file.size("num_attention_heads", 32);
  config.kv_heads = file.size("num_key_value_heads", config.heads);
  config.head_dim = file.size("head_dim", config.hidden_size / config.heads);
  if (config.heads % config.kv_heads != 0)
    refuse_entry("num_key_value_heads", config.kv_heads, "it must divide num_attention_heads");
  if (config.head_dim % 2 != 0) refuse_entry("head_dim", config.head_dim, "it must be even");
}

void parse_windows(const ConfigFields& file, ModelConfig& config) {
  const Sliding sliding = config.family->sliding;
  config.is_sliding.resize(static_cast<std::size_t>(config.layers));
  if (sliding == Sliding::none || file.get("sliding_window").is_null()) return;
  if (sliding == Sliding::last_layers && !file.flag("use_sliding_window", false)) return;
  config.window = file.size("sliding_window", 0);
  const Json types = sliding == Sliding::all ? Json() : file.get("layer_types");
  const auto is_known = [](const Json& type) {
    return type == "sliding_attention" || type == "full_attention";
  };
  if (!types.is_null() && (!types.is_array() || types.size() != config.is_sliding.size() ||
                           !std::ranges::all_of(types, is_known)))
    refuse_entry("layer_types", types,
                 "it takes sliding_attention or full_attention for each layer");
  const double first_sliding =
      sliding == Sliding::last_layers ? file.number("max_window_layers", 28) : 0;
  const auto period = static_cast<std::size_t>(
      sliding == Sliding::pattern ? file.size("sliding_window_pattern", 0) : config.layers + 1);
  for (std::size_t layer = 0; layer < config.is_sliding.size(); ++layer) {
    config.is_sliding[layer] =
        types.is_null() ? static_cast<double>(layer) >= first_sliding && (layer + 1) % period != 0
                        : types[layer] == "sliding_attention";
  }
}

/// Transformers 4 spreads the rotary settings over the file, with `rope_scaling` for the scaling.
/// Transformers 5 gathers them in `rope_parameters`, for Gemma 3 under each kind of layer.
void parse_rotaries(const ConfigFields& file, ModelConfig& config) {
  const bool is_phi = config.family->model_type == "phi3";
  const Json parameters = file.get("rope_parameters", Json::object());
  const auto parse = [&](Json scaling, const char* base_name) {
    if (!scaling.is_object()) refuse_entry("rope_scaling", scaling, "it takes a map");
    scaling.emplace("rope_theta", file.get(base_name));
    scaling.emplace("partial_rotary_factor", file.get("partial_rotary_factor"));
    if (const Json original = file.get("original_max_position_embeddings"); !original.is_null())
      scaling["original_max_position_embeddings"] = original;
    // Early files of Phi-3 have two other names for LongRoPE.
    const Json type = scaling.value("rope_type", scaling.value("type", Json()));
    if (is_phi && (type == "su" || type == "yarn")) scaling["rope_type"] = "longrope";
    const ConfigFields fields(scaling);
    const double share = fields.number("partial_rotary_factor", 1);
    const auto width =
        static_cast<std::int64_t>(static_cast<double>(config.head_dim) * std::min(share, 1.0));
    const bool is_valid_part = is_phi && share < 1 && width > 0 && width % 2 == 0;
    if (share != 1 && !is_valid_part)
      refuse_entry("partial_rotary_factor", share, "only Phi-3 may rotate a part of each head");
    return parse_rotary(fields, width, config.context);
  };
  const ConfigFields by_layer(parameters);
  config.rotary = config.sliding_rotary =
      parse(file.get("rope_scaling", by_layer.get("full_attention", parameters)), "rope_theta");
  if (config.family->model_type == "gemma3_text") {
    config.sliding_rotary =
        parse(by_layer.get("sliding_attention", Json::object()), "rope_local_base_freq");
  }
}

/// Reads the file of any family but GPT-2. The fallbacks are Llama's defaults.
void parse_decoder(const ConfigFields& file, ModelConfig& config) {
  const Family& family = *config.family;
  parse_sizes(file, config);
  parse_windows(file, config);
  parse_rotaries(file, config);
  config.activation = family.is_gemma ? activation_in(file, "hidden_activation", "gelu_new")
                                      : activation_in(file, "hidden_act", "silu");
  config.norm_epsilon = file.number("rms_norm_eps", 1e-6);
  config.is_tied = file.flag("tie_word_embeddings", false);
  if (const Json token = file.get("pad_token_id"); token.is_number_integer())
    config.padding_token = token.get<std::int64_t>() + (token < 0 ? config.vocab_size : 0);
  config.attention_dropout = file.number("attention_dropout", 0);
  config.residual_dropout = file.number("resid_pdrop", 0);
  const bool is_configured = family.biases == Biases::configured;
  config.has_attention_output_bias = is_configured && file.flag("attention_bias", false);
  config.has_attention_input_bias =
      config.has_attention_output_bias || family.biases == Biases::attention_inputs;
  config.has_mlp_bias = is_configured && file.flag("mlp_bias", false);
  config.score_divisor = static_cast<double>(config.head_dim);
  if (!family.is_gemma) return;
  if (file.flag("use_bidirectional_attention", false))
    refuse_entry("use_bidirectional_attention", true, "only decoders are");
  config.score_divisor = static_cast<double>(file.size("query_pre_attn_scalar", 256));
  config.logit_cap = file.number("final_logit_softcapping", 0);
  // Transformers ignores this field in Gemma 3.
  if (family.model_type == "gemma2") config.score_cap = file.number("attn_logit_softcapping", 0);
}

}  // namespace

double ModelConfig::attention_scale(std::size_t layer) const {
  return 1 / std::sqrt(score_divisor) / (scales_by_layer ? static_cast<double>(layer + 1) : 1);
}

ModelConfig parse_model_config(const Json& file) {
  ModelConfig config;
  config.family = &family_of(ConfigFields(file));
  // A null in the file replaces a default too, which is how a window or a cap is turned off.
  Json merged = store::parse_json(config.family->defaults);
  merged.update(file);
  const ConfigFields fields(std::move(merged));
  if (const Json quantization = fields.get("quantization_config"); !quantization.is_null())
    refuse_entry("quantization_config", quantization, "use the unquantized model");
  const Json type = fields.get("dtype", fields.get("torch_dtype"));
  config.stored_type = type.is_string() ? type.get<std::string>() : "float32";
  config.family->is_gpt2 ? parse_gpt2(fields, config) : parse_decoder(fields, config);
  return config;
}

}  // namespace waypost::trainer
