#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <torch/nn/module.h>
#include <waypost/trainer/data.hpp>

namespace waypost {

/// What a model makes of one batch.
struct Output {
  /// The sum of the losses, and not their mean, so that batches of any sizes can be added up.
  /// Prediction does without it.
  torch::Tensor loss_sum{};
  /// How many losses that is: tokens, say, or examples.
  std::int64_t count = 0;
  /// A row for each example. Only `predict` and a metrics function need it.
  torch::Tensor predictions{};
};

/// A model's part of each checkpoint.
struct SavedModel {
  /// The model's own tensors, which a resume writes to, and not copies.
  Tensors weights{};
  std::string weights_file = "model.safetensors";
  /// Other files, with their contents.
  std::map<std::string, std::string> files{};
  /// The checkpoint's folder and files lack these, as a copy of a private model must.
  std::filesystem::perms withheld_permissions = std::filesystem::perms::none;
};

class WAYPOST_API Model : public torch::nn::Module {
 public:
  /// The batch is on the model's device.
  virtual Output forward(const Tensors& batch) = 0;

  /// Asked once, when training begins. By default, every parameter and buffer.
  [[nodiscard]] virtual SavedModel saved() const;
};

}  // namespace waypost
