#include "trainer/models/model_config.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::trainer {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

[[noreturn]] void refuse_entry(const std::string& name, const Json& value, const char* supported) {
  throw Error(
      ErrorKind::invalid,
      concat("its ", name, " is ",
             store::in_quotes(value.is_string() ? value.get<std::string>() : store::dump(value)),
             ", which is not supported; ", supported));
}

/// A map of settings, in which null stands for absent.
class ConfigFields {
 public:
  explicit ConfigFields(const Json& map) : map_(&map) {}

  [[nodiscard]] Json get(const char* name, const Json& fallback = {}) const {
    const auto found = map_->find(name);
    return found == map_->end() || found->is_null() ? fallback : *found;
  }

  [[nodiscard]] std::int64_t size(const char* name, std::int64_t fallback) const {
    const Json value = get(name, fallback);
    if (!value.is_number_integer() || value < 1 || value > (1 << 24))
      refuse_entry(name, value, "it takes a whole number from 1 to 16,777,216");
    return value;
  }

  [[nodiscard]] double number(const char* name, const Json& fallback = {}) const {
    const Json value = get(name, fallback);
    if (!value.is_number() || value < 0) refuse_entry(name, value, "it takes a number from 0 up");
    return value;
  }

  [[nodiscard]] bool flag(const char* name, bool fallback) const {
    const Json value = get(name, fallback);
    if (!value.is_boolean()) refuse_entry(name, value, "it takes true or false");
    return value;
  }

  [[nodiscard]] Activation activation(const char* name, const char* fallback) const {
    static const std::map<Json, Activation> known{
        {"gelu", Activation::gelu},           {"gelu_new", Activation::gelu_tanh},
        {"gelu_fast", Activation::gelu_tanh}, {"gelu_pytorch_tanh", Activation::gelu_tanh},
        {"relu", Activation::relu},           {"silu", Activation::silu},
        {"swish", Activation::silu}};
    const auto found = known.find(get(name, fallback));
    if (found == known.end()) refuse_entry(name, get(name), "gelu, gelu_new, relu and silu are");
    return found->second;
  }

 private:
  const Json* map_;
};

/// Divides each frequency by `factor`, and blends the original back in by the weight `kept(index)`.
template <typename Kept>
void scale_frequencies(Rotary& rotary, double factor, Kept kept) {
  for (std::size_t index = 0; index < rotary.frequencies.size(); ++index) {
    double& frequency = rotary.frequencies[index];
    frequency = std::lerp(frequency / factor, frequency, std::clamp(kept(index), 0.0, 1.0));
  }
}

/// YaRN blends between the pairs that rotate `beta_fast` and `beta_slow` times over the original
/// context.
void apply_yarn(Rotary& rotary, const ConfigFields& scaling, double base, double original_context,
                double factor) {
  const auto pairs = static_cast<double>(rotary.frequencies.size());
  const auto pair_with_rotations = [&](double times) {
    return pairs * std::log(original_context / (times * full_turn)) / std::log(base);
  };
  double fast = pair_with_rotations(scaling.number("beta_fast", 32));
  double slow = pair_with_rotations(scaling.number("beta_slow", 1));
  if (scaling.flag("truncate", true))
    std::tie(fast, slow) = std::pair(std::floor(fast), std::ceil(slow));
  fast = std::max(fast, 0.0);
  slow = std::min(slow, (2 * pairs) - 1);
  scale_frequencies(rotary, factor, [&](std::size_t index) {
    return 1 - ((static_cast<double>(index) - fast) / (slow == fast ? 0.001 : slow - fast));
  });
  const auto gain = [&](double weight) {
    return 1 + (0.1 * weight * std::log(std::max(factor, 1.0)));
  };
  const double weight = scaling.number("mscale", 0);
  const double weight_of_all = scaling.number("mscale_all_dim", 0);
  rotary.gain = scaling.number("attention_factor", weight > 0 && weight_of_all > 0
                                                       ? gain(weight) / gain(weight_of_all)
                                                       : gain(1));
}

Rotary parse_rotary(const ConfigFields& file, const ModelConfig& config) {
  // Transformers 5 writes `rope_parameters` in place of `rope_scaling`, with the base inside it.
  const Json given = file.get("rope_scaling", file.get("rope_parameters", Json::object()));
  const ConfigFields scaling(given);
  const Json share = scaling.get("partial_rotary_factor", file.get("partial_rotary_factor", 1));
  if (share != 1) refuse_entry("partial_rotary_factor", share, "only 1 is");
  const double base = scaling.number("rope_theta", file.get("rope_theta", 10'000));
  Rotary rotary;
  for (std::int64_t index = 0; index < config.head_dim; index += 2) {
    rotary.frequencies.push_back(
        std::pow(base, -static_cast<double>(index) / static_cast<double>(config.head_dim)));
  }
  const double original_context =
      scaling.number("original_max_position_embeddings", config.context);
  const Json type = scaling.get("rope_type", scaling.get("type", "default"));
  if (type == "linear") {
    scale_frequencies(rotary, scaling.number("factor"), [](std::size_t /*index*/) { return 0.0; });
  } else if (type == "llama3") {
    const double low = scaling.number("low_freq_factor");
    const double high = scaling.number("high_freq_factor");
    scale_frequencies(rotary, scaling.number("factor"), [&](std::size_t index) {
      return ((original_context * rotary.frequencies[index] / full_turn) - low) / (high - low);
    });
  } else if (type == "yarn") {
    apply_yarn(rotary, scaling, base, original_context,
               scaling.number("factor", static_cast<double>(config.context) / original_context));
  } else if (type != "default" && type != "dynamic") {
    // Dynamic scaling acts only past the model's context, so here it equals the default.
    refuse_entry("rope_type", type, "default, linear, dynamic, llama3 and yarn are");
  }
  return rotary;
}

ModelConfig parse_gpt2(const ConfigFields& file) {
  if (file.flag("add_cross_attention", false))
    refuse_entry("add_cross_attention", true, "only decoders are");
  ModelConfig config;
  config.vocab_size = file.size("vocab_size", 50'257);
  config.context = file.size("n_positions", 1024);
  config.layers = file.size("n_layer", 12);
  config.hidden_size = file.size("n_embd", 768);
  config.intermediate_size = file.size("n_inner", 4 * config.hidden_size);
  config.heads = config.kv_heads = file.size("n_head", 12);
  config.head_dim = config.hidden_size / config.heads;
  if (config.hidden_size % config.heads != 0)
    refuse_entry("n_head", config.heads, "it must divide n_embd");
  config.activation = file.activation("activation_function", "gelu_new");
  config.norm_epsilon = file.number("layer_norm_epsilon", 1e-5);
  config.is_tied = file.flag("tie_word_embeddings", true);
  config.attention_dropout = file.number("attn_pdrop", 0.1);
  config.embedding_dropout = file.number("embd_pdrop", 0.1);
  config.residual_dropout = file.number("resid_pdrop", 0.1);
  config.scales_by_head_dim = file.flag("scale_attn_weights", true);
  config.scales_by_layer = file.flag("scale_attn_by_inverse_layer_idx", false);
  return config;
}

ModelConfig parse_llama(const ConfigFields& file) {
  ModelConfig config;
  config.family = Family::llama;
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
  config.activation = file.activation("hidden_act", "silu");
  config.norm_epsilon = file.number("rms_norm_eps", 1e-6);
  config.is_tied = file.flag("tie_word_embeddings", false);
  config.attention_dropout = file.number("attention_dropout", 0);
  config.has_attention_bias = file.flag("attention_bias", false);
  config.has_mlp_bias = file.flag("mlp_bias", false);
  config.rotary = parse_rotary(file, config);
  return config;
}

}  // namespace

double ModelConfig::attention_scale(std::size_t layer) const {
  return (scales_by_head_dim ? 1 / std::sqrt(static_cast<double>(head_dim)) : 1) /
         (scales_by_layer ? static_cast<double>(layer + 1) : 1);
}

ModelConfig parse_model_config(const Json& file) {
  const ConfigFields fields(file);
  const Json type = fields.get("model_type");
  if (type != "gpt2" && type != "llama") refuse_entry("model_type", type, "gpt2 and llama are");
  for (const Json& name : fields.get("architectures", Json::array())) {
    if (name == "GPT2LMHeadModel" || name == "GPT2Model" || name == "LlamaForCausalLM" ||
        name == "LLaMAForCausalLM" || name == "LlamaModel")
      continue;
    refuse_entry("architecture", name, "GPT2LMHeadModel and LlamaForCausalLM are");
  }
  if (const Json quantization = fields.get("quantization_config"); !quantization.is_null())
    refuse_entry("quantization_config", quantization, "use the unquantized model");
  return type == "gpt2" ? parse_gpt2(fields) : parse_llama(fields);
}

}  // namespace waypost::trainer
