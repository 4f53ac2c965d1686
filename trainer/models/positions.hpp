// Turns the positions of a batch's tokens into what attention needs of them: the rotary embedding's
// angles, and the first key that each token sees.
#pragma once

#include "trainer/layers/operations.hpp"
#include "trainer/models/model_config.hpp"

namespace waypost::trainer {

/// What one kind of layer needs. The rotation is undefined in a model that learns its positions.
struct LayerPositions {
  Rotation rotation;
  torch::Tensor first_keys;
};

class Positions {
 public:
  /// `ids` has the shape (rows, length). It counts each example's tokens from 0, and no token
  /// attends across a 0.
  Positions(const ModelConfig& config, const torch::Tensor& ids);

  [[nodiscard]] const torch::Tensor& ids() const { return ids_; }
  [[nodiscard]] const LayerPositions& of(bool is_sliding) const {
    return is_sliding ? sliding_ : full_;
  }

 private:
  torch::Tensor ids_;
  LayerPositions full_;
  LayerPositions sliding_;
};

}  // namespace waypost::trainer
