// The GPT-2 architecture, with the tensor names of Transformers' `GPT2LMHeadModel`. Its layers come
// from `LanguageModel`.

#include "store/base/text.hpp"
#include "trainer/models/language_model.hpp"

namespace waypost::trainer {
namespace {

class Gpt2 : public LanguageModel {
 public:
  Gpt2(const ModelConfig& config, const WeightSource& source)
      : LanguageModel(config),
        tokens_(load_parameter(source, "transformer.wte.weight",
                               {config.vocab_size, config.hidden_size})),
        positions_(load_parameter(source, "transformer.wpe.weight",
                                  {config.context, config.hidden_size})) {
    const std::int64_t hidden_size = config.hidden_size;
    for (std::int64_t index = 0; index < config.layers; ++index) {
      const std::string layer = concat("transformer.h.", index, ".");
      layers_.push_back(
          {load_norm(source, layer + "ln_1"),
           load_projection(source, layer + "attn.c_attn", hidden_size, 3 * hidden_size, true),
           load_projection(source, layer + "attn.c_proj", hidden_size, hidden_size, true),
           load_norm(source, layer + "ln_2"),
           load_projection(source, layer + "mlp.c_fc", hidden_size, config.intermediate_size, true),
           load_projection(source, layer + "mlp.c_proj", config.intermediate_size, hidden_size,
                           true)});
    }
    final_norm_ = load_norm(source, "transformer.ln_f");
    load_head(source, tokens_);
  }

  [[nodiscard]] torch::Tensor hidden(const torch::Tensor& tokens, KvCache* cache) const override {
    const std::int64_t start = cache == nullptr ? 0 : cache->length;
    const auto normed = [this](const torch::Tensor& input, const Norm& norm) {
      return normalize(input, norm.scale, norm.bias);
    };
    torch::Tensor residual =
        apply_dropout(embed(tokens_, tokens) + positions_.narrow(0, start, tokens.size(1)),
                      config().embedding_dropout);
    for (std::size_t index = 0; index < layers_.size(); ++index) {
      const Layer& layer = layers_[index];
      const torch::Tensor attended =
          attend(project(layer.attention_in, normed(residual, layer.attention_norm)), index, cache);
      residual = residual +
                 apply_dropout(project(layer.attention_out, attended), config().residual_dropout);
      const torch::Tensor inner = activate(project(layer.mlp_in, normed(residual, layer.mlp_norm)));
      residual = residual + apply_dropout(project(layer.mlp_out, inner), config().residual_dropout);
    }
    if (cache != nullptr) cache->length += tokens.size(1);
    return normed(residual, final_norm_);
  }

 private:
  struct Norm {
    torch::Tensor scale;
    torch::Tensor bias;
  };

  struct Layer {
    Norm attention_norm;
    const Projection* attention_in;
    const Projection* attention_out;
    Norm mlp_norm;
    const Projection* mlp_in;
    const Projection* mlp_out;
  };

  Norm load_norm(const WeightSource& source, const std::string& name) {
    return {load_parameter(source, name + ".weight", {config().hidden_size}),
            load_parameter(source, name + ".bias", {config().hidden_size})};
  }

  torch::Tensor tokens_;
  torch::Tensor positions_;
  std::vector<Layer> layers_;
  Norm final_norm_;
};

}  // namespace

std::shared_ptr<LanguageModel> make_gpt2(const ModelConfig& config, const WeightSource& source) {
  return std::make_shared<Gpt2>(config, source);
}

}  // namespace waypost::trainer
