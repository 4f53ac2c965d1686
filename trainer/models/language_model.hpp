// The one decoder that every family of models is. families.hpp says which parts a family has,
// model_config.hpp gives their sizes, and layers/operations.hpp does the arithmetic.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <waypost/trainer/model.hpp>

#include "trainer/layers/operations.hpp"
#include "trainer/models/model_config.hpp"
#include "trainer/models/positions.hpp"

namespace waypost::trainer {

/// Returns the weights that Transformers has under this name, with this shape. Vectors must be
/// fp32. For a bias it may return an undefined tensor, which means that the layer has none.
using WeightSource =
    std::function<torch::Tensor(const std::string& name, std::vector<std::int64_t> shape)>;

/// Returns the index of the layer that a tensor of this name belongs to, if it belongs to any.
std::optional<std::size_t> layer_of(const std::string& name);

/// The work of training on some batches, without padding and without what is computed twice.
struct Work {
  double tokens = 0;
  /// The floating-point operations of the matrix products, forward and backward.
  double operations = 0;
};

/// Predicts the next token. A batch has `input_ids`, and `labels` with the token that follows each
/// of them. Padding is at the end, so causal attention needs no mask for it. A batch of packed
/// examples also has `position_ids`, as `Positions` describes them. For no step to wait for a GPU,
/// the batch must also have the last two as `host/labels` and `host/position_ids`.
class LanguageModel : public Model {
 public:
  LanguageModel(ModelConfig config, const WeightSource& source);

  Output forward(const Tensors& batch) override;
  [[nodiscard]] SavedModel saved() const override { return saved_; }

  /// Maps tokens of shape (rows, length) to the last layer's output. `position_ids` may be
  /// undefined. With a cache, which starts empty, every call but the first must pass one token.
  [[nodiscard]] torch::Tensor hidden(const torch::Tensor& tokens,
                                     const torch::Tensor& position_ids = {},
                                     std::vector<KvCache>* cache = nullptr) const;
  /// Applies the output layer. The result is fp32, even under autocast.
  [[nodiscard]] torch::Tensor logits(const torch::Tensor& hidden) const;

  /// Chooses the fastest operations for the model's device, which is the default, or LibTorch's
  /// plain ones.
  void set_optimized(bool is_optimized) {
    operations_ = is_optimized ? nullptr : &libtorch_operations();
  }
  /// Chooses operations whatever the device is. They must outlive the model.
  void set_operations(const Operations& operations) { operations_ = &operations; }
  [[nodiscard]] const Operations& operations() const;
  /// With true, only each layer's input is kept for the backward pass, which computes the layer
  /// again. The results are the same.
  void set_activation_checkpointing(bool is_on) { recomputes_layers_ = is_on; }
  /// Returns the work of the training batches since the last call.
  Work take_work() { return std::exchange(work_, {}); }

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

 private:
  using Projections = std::vector<const Projection*>;

  /// A norm whose scale is undefined is one that the family does not have.
  struct Layer {
    Norm attention_norm;
    Projections attention_inputs;
    Norm query_norm;
    Norm key_norm;
    Projections attention_output;
    Norm attention_output_norm;
    Norm mlp_norm;
    Projections mlp_inputs;
    Projections mlp_output;
    Norm mlp_output_norm;
    /// All of the above, and LoRA's pairs.
    std::vector<torch::Tensor> parameters;
  };

  class Loader;

  [[nodiscard]] torch::Tensor decode(const torch::Tensor& tokens, const Positions& positions,
                                     std::vector<KvCache>* cache) const;
  [[nodiscard]] torch::Tensor embed(const torch::Tensor& tokens, const Positions& positions) const;
  [[nodiscard]] torch::Tensor apply_layer(std::size_t index, const torch::Tensor& input,
                                          const Positions& positions, KvCache* cache) const;
  [[nodiscard]] torch::Tensor attend(std::size_t index, torch::Tensor heads,
                                     const Positions& positions, KvCache* cache) const;
  [[nodiscard]] torch::Tensor normalize(const torch::Tensor& input, Norm norm) const;
  void count_work(const torch::Tensor& is_token, std::int64_t labels, const Positions& positions);

  ModelConfig config_;
  SavedModel saved_;
  torch::Tensor token_embedding_;
  torch::Tensor position_embedding_;
  std::vector<Layer> layers_;
  Norm final_norm_;
  Projection head_;
  std::vector<std::unique_ptr<Projection>> projections_;
  /// Null stands for the fastest.
  const Operations* operations_ = nullptr;
  bool recomputes_layers_ = false;
  Work work_;
};

}  // namespace waypost::trainer
