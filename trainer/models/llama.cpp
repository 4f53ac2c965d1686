// The Llama architecture, with the tensor names of Transformers' `LlamaForCausalLM`. Its layers
// come from `LanguageModel`, except for the rotary position embedding, which is here.

#include "store/base/text.hpp"
#include "trainer/models/language_model.hpp"

namespace waypost::trainer {
namespace {

class Llama : public LanguageModel {
 public:
  Llama(const ModelConfig& config, const WeightSource& source)
      : LanguageModel(config),
        tokens_(load_parameter(source, "model.embed_tokens.weight",
                               {config.vocab_size, config.hidden_size})),
        frequencies_(torch::tensor(config.rotary.frequencies, torch::kFloat)) {
    const std::int64_t hidden_size = config.hidden_size;
    const std::int64_t query_size = config.heads * config.head_dim;
    const std::int64_t kv_size = config.kv_heads * config.head_dim;
    for (std::int64_t index = 0; index < config.layers; ++index) {
      const std::string layer = concat("model.layers.", index, ".");
      const auto attention = [&](const char* name, std::int64_t inputs, std::int64_t outputs) {
        return load_projection(source, layer + "self_attn." + name, inputs, outputs,
                               config.has_attention_bias);
      };
      const auto mlp = [&](const char* name, std::int64_t inputs, std::int64_t outputs) {
        return load_projection(source, layer + "mlp." + name, inputs, outputs, config.has_mlp_bias);
      };
      layers_.push_back(
          {load_parameter(source, layer + "input_layernorm.weight", {hidden_size}),
           attention("q_proj", hidden_size, query_size), attention("k_proj", hidden_size, kv_size),
           attention("v_proj", hidden_size, kv_size), attention("o_proj", query_size, hidden_size),
           load_parameter(source, layer + "post_attention_layernorm.weight", {hidden_size}),
           mlp("gate_proj", hidden_size, config.intermediate_size),
           mlp("up_proj", hidden_size, config.intermediate_size),
           mlp("down_proj", config.intermediate_size, hidden_size)});
    }
    final_norm_ = load_parameter(source, "model.norm.weight", {hidden_size});
    load_head(source, tokens_);
  }

  [[nodiscard]] torch::Tensor hidden(const torch::Tensor& tokens, KvCache* cache) const override {
    const Rotation rotation = rotation_for(cache == nullptr ? 0 : cache->length, tokens);
    torch::Tensor residual = embed(tokens_, tokens);
    for (std::size_t index = 0; index < layers_.size(); ++index) {
      const Layer& layer = layers_[index];
      torch::Tensor input = normalize(residual, layer.attention_norm);
      const torch::Tensor heads =
          torch::cat({rotation.apply(project(layer.queries, input)),
                      rotation.apply(project(layer.keys, input)), project(layer.values, input)},
                     2);
      residual = residual + project(layer.attention_out, attend(heads, index, cache));
      input = normalize(residual, layer.mlp_norm);
      residual = residual + project(layer.down, activate(project(layer.gate, input)) *
                                                    project(layer.up, input));
    }
    if (cache != nullptr) cache->length += tokens.size(1);
    return normalize(residual, final_norm_);
  }

 private:
  struct Layer {
    torch::Tensor attention_norm;
    const Projection* queries;
    const Projection* keys;
    const Projection* values;
    const Projection* attention_out;
    torch::Tensor mlp_norm;
    const Projection* gate;
    const Projection* up;
    const Projection* down;
  };

  /// Rotates element `i` of a head's first half together with element `i` of its second half.
  struct Rotation {
    [[nodiscard]] torch::Tensor apply(const torch::Tensor& heads) const {
      const std::vector<torch::Tensor> halves =
          heads.unflatten(2, {-1, 2, cosines.size(-1)}).unbind(3);
      return torch::cat(
                 {halves[0] * cosines - halves[1] * sines, halves[1] * cosines + halves[0] * sines},
                 3)
          .flatten(2);
    }

    torch::Tensor cosines;
    torch::Tensor sines;
  };

  [[nodiscard]] Rotation rotation_for(std::int64_t start, const torch::Tensor& tokens) const {
    const torch::Tensor angles =
        (torch::arange(start, start + tokens.size(1), torch::kFloat).view({-1, 1, 1}) *
         frequencies_)
            .to(tokens.device());
    return {angles.cos() * config().rotary.gain, angles.sin() * config().rotary.gain};
  }

  torch::Tensor tokens_;
  torch::Tensor frequencies_;
  std::vector<Layer> layers_;
  torch::Tensor final_norm_;
};

}  // namespace

std::shared_ptr<LanguageModel> make_llama(const ModelConfig& config, const WeightSource& source) {
  return std::make_shared<Llama>(config, source);
}

}  // namespace waypost::trainer
