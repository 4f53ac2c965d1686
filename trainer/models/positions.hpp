// Turns the positions of a batch's tokens into what attention needs of them: the rotary embedding's
// angles, and the keys that each token sees. The host works out all but the angles, so nothing here
// waits for a GPU.
#pragma once

#include "trainer/layers/operations.hpp"
#include "trainer/models/model_config.hpp"

namespace waypost::trainer {

/// What one kind of layer needs. The rotation is undefined in a model that learns its positions.
struct LayerPositions {
  Rotation rotation;
  torch::Tensor first_keys;
};

/// Takes the arguments of `Positions`. Padding joins the example before it, which causal attention
/// keeps it from changing, because many tiny examples would cost flash attention time and memory.
ExampleBounds example_bounds(const torch::Tensor& ids, const torch::Tensor& is_token);

class Positions {
 public:
  /// `ids` has the shape (rows, length). It counts each example's tokens from 0, and no token
  /// attends across a 0. `is_token` is false for padding, and may be undefined if there is none.
  /// Both are on the CPU, and `device` is the model's.
  Positions(const ModelConfig& config, const torch::Tensor& ids, const torch::Tensor& is_token,
            torch::Device device);

  [[nodiscard]] const torch::Tensor& ids() const { return ids_; }
  /// This is empty on a CPU, which has no use for it.
  [[nodiscard]] const ExampleBounds& examples() const { return examples_; }
  [[nodiscard]] const LayerPositions& of(bool is_sliding) const {
    return is_sliding ? sliding_ : full_;
  }

 private:
  torch::Tensor ids_;
  ExampleBounds examples_;
  LayerPositions full_;
  LayerPositions sliding_;
};

}  // namespace waypost::trainer
