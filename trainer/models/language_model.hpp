#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <waypost/trainer/model.hpp>

#include "trainer/fused/operations.hpp"
#include "trainer/models/model_config.hpp"

namespace waypost::trainer {

/// Gives the weights that Transformers has under this name, in fp32. An undefined tensor for a bias
/// means that there is none.
using WeightSource =
    std::function<torch::Tensor(const std::string& name, std::vector<std::int64_t> shape)>;

/// What a model keeps of the tokens so far, while it generates.
struct KvCache {
  std::int64_t length = 0;
  /// By layer.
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

  fused::Matrix lora_a{};
  fused::Matrix lora_b{};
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
  [[nodiscard]] virtual torch::Tensor hidden(const torch::Tensor& tokens, KvCache* cache) const = 0;
  /// In fp32.
  [[nodiscard]] torch::Tensor logits(const torch::Tensor& hidden) const;

  /// Whether, on the CPU, the layers are the fused ones and not LibTorch's. At first they are.
  void set_optimized(bool is_optimized) { is_optimized_ = is_optimized; }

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

  torch::Tensor load_parameter(const WeightSource& source, const std::string& name,
                               const std::vector<std::int64_t>& shape);
  const Projection* load_projection(const WeightSource& source, const std::string& name,
                                    std::int64_t inputs, std::int64_t outputs, bool has_bias);
  /// Last of all, since the order of the parameters is that in which ranks exchange gradients.
  void load_head(const WeightSource& source, const torch::Tensor& embedding);

  [[nodiscard]] torch::Tensor embed(const torch::Tensor& embedding,
                                    const torch::Tensor& tokens) const;
  [[nodiscard]] torch::Tensor project(const Projection* projection,
                                      const torch::Tensor& input) const;
  /// The family's own kind. `bias` may be undefined.
  [[nodiscard]] torch::Tensor normalize(const torch::Tensor& input, const torch::Tensor& scale,
                                        const torch::Tensor& bias = {}) const;
  [[nodiscard]] torch::Tensor apply_dropout(const torch::Tensor& input, double probability) const;
  [[nodiscard]] torch::Tensor activate(const torch::Tensor& input) const;
  /// `input` is (rows, length, the queries of all heads and then the keys and the values).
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
