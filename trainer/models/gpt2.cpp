#include "store/text.hpp"
#include "trainer/models/language_model.hpp"

namespace waypost::trainer {
namespace {

class Gpt2 : public LanguageModel {
 public:
  Gpt2(const ModelConfig& config, const WeightSource& source)
      : LanguageModel(config),
        tokens_(take(source, "transformer.wte.weight", {config.vocabulary, config.width})),
        positions_(take(source, "transformer.wpe.weight", {config.context, config.width})) {
    const std::int64_t width = config.width;
    for (std::int64_t index = 0; index < config.layers; ++index) {
      const std::string layer = store::concat("transformer.h.", index, ".");
      layers_.push_back(
          {take_norm(source, layer + "ln_1"),
           take_projection(source, layer + "attn.c_attn", width, 3 * width, true),
           take_projection(source, layer + "attn.c_proj", width, width, true),
           take_norm(source, layer + "ln_2"),
           take_projection(source, layer + "mlp.c_fc", width, config.inner_width, true),
           take_projection(source, layer + "mlp.c_proj", config.inner_width, width, true)});
    }
    final_norm_ = take_norm(source, "transformer.ln_f");
    take_head(source, tokens_);
  }

  [[nodiscard]] torch::Tensor hidden(const torch::Tensor& tokens,
                                     AttentionMemory* memory) const override {
    const std::int64_t start = memory == nullptr ? 0 : memory->length;
    const bool trains = is_training();
    torch::Tensor stream = torch::dropout(
        torch::embedding(tokens_, tokens) + positions_.narrow(0, start, tokens.size(1)),
        config().embedding_dropout, trains);
    const auto add = [&](const Projection* output, const torch::Tensor& input) {
      stream =
          stream + torch::dropout(output->apply(input, trains), config().residual_dropout, trains);
    };
    for (std::size_t index = 0; index < layers_.size(); ++index) {
      const Layer& layer = layers_[index];
      const std::vector<torch::Tensor> parts =
          layer.attention_in->apply(normalize(stream, layer.attention_norm), trains)
              .unflatten(2, {3, config().heads, -1})
              .unbind(2);
      add(layer.attention_out, attend(parts[0].transpose(1, 2), parts[1].transpose(1, 2),
                                      parts[2].transpose(1, 2), index, memory));
      add(layer.mlp_out, activate(layer.mlp_in->apply(normalize(stream, layer.mlp_norm), trains)));
    }
    if (memory != nullptr) memory->length += tokens.size(1);
    return normalize(stream, final_norm_);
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

  Norm take_norm(const WeightSource& source, const std::string& name) {
    return {take(source, name + ".weight", {config().width}),
            take(source, name + ".bias", {config().width})};
  }

  [[nodiscard]] torch::Tensor normalize(const torch::Tensor& input, const Norm& norm) const {
    return torch::layer_norm(input, {config().width}, norm.scale, norm.bias, config().norm_epsilon);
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
