#include "store/base/text.hpp"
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
    const auto normed = [this](const torch::Tensor& input, const Norm& norm) {
      return normalize(input, norm.scale, norm.bias);
    };
    torch::Tensor stream =
        drop(embed(tokens_, tokens) + positions_.narrow(0, start, tokens.size(1)),
             config().embedding_dropout);
    for (std::size_t index = 0; index < layers_.size(); ++index) {
      const Layer& layer = layers_[index];
      const torch::Tensor mixed =
          attend(project(layer.attention_in, normed(stream, layer.attention_norm)), index, memory);
      stream = stream + drop(project(layer.attention_out, mixed), config().residual_dropout);
      const torch::Tensor inner = activate(project(layer.mlp_in, normed(stream, layer.mlp_norm)));
      stream = stream + drop(project(layer.mlp_out, inner), config().residual_dropout);
    }
    if (memory != nullptr) memory->length += tokens.size(1);
    return normed(stream, final_norm_);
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
