#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <waypost/trainer/model.hpp>

#include "trainer/models/model_config.hpp"

namespace waypost::trainer {

/// Gives the weights that Transformers has under this name, in fp32. An undefined tensor for a bias
/// means that there is none.
using WeightSource =
    std::function<torch::Tensor(const std::string& name, std::vector<std::int64_t> shape)>;

/// What a model keeps of the tokens so far, while it generates.
struct AttentionMemory {
  std::int64_t length = 0;
  /// By layer.
  std::vector<torch::Tensor> keys;
  std::vector<torch::Tensor> values;
};

/// A linear layer, and the low-rank pair that LoRA may put beside it.
struct Projection {
  [[nodiscard]] torch::Tensor apply(const torch::Tensor& input, bool is_training) const;
  [[nodiscard]] std::int64_t inputs() const { return weight.size(is_transposed ? 0 : 1); }
  [[nodiscard]] std::int64_t outputs() const { return weight.size(is_transposed ? 1 : 0); }

  std::string name;
  torch::Tensor weight;
  torch::Tensor bias;
  /// GPT-2 keeps its weights as (inputs, outputs).
  bool is_transposed = false;

  torch::Tensor down{};
  torch::Tensor up{};
  double scale = 0;
  double dropout = 0;
};

/// A decoder that predicts the next token. A batch has `input_ids` and, for each of them, the token
/// that follows as its `labels`. Padding is at the end, so attention needs no mask for it.
class LanguageModel : public Model {
 public:
  Output forward(const Tensors& batch) override;
  [[nodiscard]] SavedModel saved() const override { return saved_; }

  /// From tokens of shape (rows, length) to the last layer's output. With a memory, every call but
  /// the first takes one token a row.
  [[nodiscard]] virtual torch::Tensor hidden(const torch::Tensor& tokens,
                                             AttentionMemory* memory) const = 0;
  /// In fp32.
  [[nodiscard]] torch::Tensor logits(const torch::Tensor& hidden) const;

  [[nodiscard]] const ModelConfig& config() const { return config_; }
  /// What its checkpoints hold: at first, all weights under Transformers' names.
  SavedModel& to_save() { return saved_; }
  /// Those of the layers, in their order.
  [[nodiscard]] const std::vector<std::unique_ptr<Projection>>& projections() const {
    return projections_;
  }
  /// Registers a parameter, and has it saved under this name.
  torch::Tensor add_weights(const std::string& name, torch::Tensor weights);

 protected:
  explicit LanguageModel(ModelConfig config) : config_(std::move(config)) {}

  torch::Tensor take(const WeightSource& source, const std::string& name,
                     const std::vector<std::int64_t>& shape);
  const Projection* take_projection(const WeightSource& source, const std::string& name,
                                    std::int64_t inputs, std::int64_t outputs, bool has_bias);
  /// Last of all, since the order of the parameters is that in which ranks exchange gradients.
  void take_head(const WeightSource& source, const torch::Tensor& embedding);

  [[nodiscard]] torch::Tensor activate(const torch::Tensor& input) const;
  /// From (rows, heads, length, head width) to (rows, length, all heads' width).
  [[nodiscard]] torch::Tensor attend(const torch::Tensor& queries, torch::Tensor keys,
                                     torch::Tensor values, std::size_t layer,
                                     AttentionMemory* memory) const;

 private:
  ModelConfig config_;
  SavedModel saved_;
  std::vector<std::unique_ptr<Projection>> projections_;
  torch::Tensor head_;
};

std::shared_ptr<LanguageModel> make_gpt2(const ModelConfig& config, const WeightSource& source);
std::shared_ptr<LanguageModel> make_llama(const ModelConfig& config, const WeightSource& source);

}  // namespace waypost::trainer
