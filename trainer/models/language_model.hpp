// The base of the recipes' language models. It provides the layers, each either fused (fused/) or
// LibTorch's own, and the loss. A family such as gpt2.cpp only loads its weights and connects those
// layers.
//
// To add a family, read its `config.json` in model_config.cpp, derive from `LanguageModel` in a
// file of its own, and choose it in `load_pretrained`. tests/trainer/test_models.py compares each
// family with Transformers.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <waypost/trainer/model.hpp>

#include "trainer/fused/operations.hpp"
#include "trainer/models/model_config.hpp"

namespace waypost::trainer {

/// Returns the weights that Transformers has under this name, in fp32 and with this shape. For a
/// bias it may return an undefined tensor, which means that the layer has none.
using WeightSource =
    std::function<torch::Tensor(const std::string& name, std::vector<std::int64_t> shape)>;

/// The keys and values of the tokens so far, which a model keeps while it generates.
struct KvCache {
  std::int64_t length = 0;
  /// One tensor for each layer, as (rows, kv_heads, length, head_dim).
  std::vector<torch::Tensor> keys;
  std::vector<torch::Tensor> values;
};

/// A linear layer, and the low-rank pair that LoRA may put beside it.
struct Projection {
  [[nodiscard]] std::int64_t inputs() const {
    return matrix.weights().size(matrix.is_transposed() ? 0 : 1);
  }
  [[nodiscard]] std::int64_t outputs() const { return matrix.weights().numel() / inputs(); }

  std::string name;
  fused::Matrix matrix;
  torch::Tensor bias;

  // LoRA adds `scale` × B × A × dropout(input) to the output. Without LoRA, A and B are undefined.
  fused::Matrix lora_a{};
  fused::Matrix lora_b{};
  double scale = 0;
  double dropout = 0;
};

/// A decoder that predicts the next token. A batch has `input_ids`, and `labels` with the token
/// that follows each of them. Padding is at the end, so causal attention needs no mask for it.
class LanguageModel : public Model {
 public:
  Output forward(const Tensors& batch) override;
  [[nodiscard]] SavedModel saved() const override { return saved_; }

  /// Maps tokens of shape (rows, length) to the last layer's output. `cache` may be null. If it is
  /// not, every call but the first must pass one token for each row.
  [[nodiscard]] virtual torch::Tensor hidden(const torch::Tensor& tokens, KvCache* cache) const = 0;
  /// Applies the output layer. The result is fp32, even under autocast.
  [[nodiscard]] torch::Tensor logits(const torch::Tensor& hidden) const;

  /// Chooses the fused layers, which is the default, or LibTorch's. Off the CPU it has no effect.
  void set_optimized(bool is_optimized) { is_optimized_ = is_optimized; }

  [[nodiscard]] const ModelConfig& config() const { return config_; }
  /// Returns what checkpoints hold, for the caller to change. At first that is all the weights,
  /// under Transformers' names.
  SavedModel& to_save() { return saved_; }
  /// Returns the linear layers in their order, without the output layer.
  [[nodiscard]] const std::vector<std::unique_ptr<Projection>>& projections() const {
    return projections_;
  }
  /// Registers a parameter, and has it saved under this name.
  torch::Tensor add_weights(const std::string& name, torch::Tensor weights);

 protected:
  explicit LanguageModel(ModelConfig config) : config_(std::move(config)) {}

  /// Registers the weights that `source` has under `name`. Returns an undefined tensor for an
  /// absent bias.
  torch::Tensor load_parameter(const WeightSource& source, const std::string& name,
                               const std::vector<std::int64_t>& shape);
  const Projection* load_projection(const WeightSource& source, const std::string& name,
                                    std::int64_t inputs, std::int64_t outputs, bool has_bias);
  /// Loads the output layer, or ties it to `embedding`. A family calls this last, because the order
  /// of the parameters is the order in which ranks exchange gradients.
  void load_head(const WeightSource& source, const torch::Tensor& embedding);

  [[nodiscard]] torch::Tensor embed(const torch::Tensor& embedding,
                                    const torch::Tensor& tokens) const;
  [[nodiscard]] torch::Tensor project(const Projection* projection,
                                      const torch::Tensor& input) const;
  /// Applies the family's kind of norm: layer norm or RMS norm. `bias` may be undefined.
  [[nodiscard]] torch::Tensor normalize(const torch::Tensor& input, const torch::Tensor& scale,
                                        const torch::Tensor& bias = {}) const;
  [[nodiscard]] torch::Tensor apply_dropout(const torch::Tensor& input, double probability) const;
  [[nodiscard]] torch::Tensor activate(const torch::Tensor& input) const;
  /// Applies causal attention. `input` is (rows, length, the queries of all heads, then the keys,
  /// then the values).
  [[nodiscard]] torch::Tensor attend(const torch::Tensor& input, std::size_t layer,
                                     KvCache* cache) const;

 private:
  [[nodiscard]] bool is_fused() const { return is_optimized_ && head_.weights().is_cpu(); }
  [[nodiscard]] torch::Tensor linear(const torch::Tensor& input, const fused::Matrix& matrix,
                                     const torch::Tensor& bias = {}) const;

  ModelConfig config_;
  SavedModel saved_;
  std::vector<std::unique_ptr<Projection>> projections_;
  fused::Matrix head_;
  bool is_optimized_ = true;
};

std::shared_ptr<LanguageModel> make_gpt2(const ModelConfig& config, const WeightSource& source);
std::shared_ptr<LanguageModel> make_llama(const ModelConfig& config, const WeightSource& source);

}  // namespace waypost::trainer
