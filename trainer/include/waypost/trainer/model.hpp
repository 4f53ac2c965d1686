// The model that a `Trainer` trains: a LibTorch module that computes its own loss, and says what a
// checkpoint holds of it.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <torch/nn/module.h>
#include <waypost/trainer/data.hpp>

namespace waypost {

/// The result of a forward pass over one batch.
struct Output {
  /// The sum of the losses, and not their mean, so that batches of any sizes can be added up. It
  /// may be undefined in `predict`.
  torch::Tensor loss_sum{};
  /// The number of losses in that sum, such as the batch's tokens or examples.
  std::int64_t count = 0;
  /// A row for each example. Only `predict` and a metrics function need it.
  torch::Tensor predictions{};
};

/// A model's part of each checkpoint.
struct SavedModel {
  /// These must be the model's own tensors and not copies, because a resume writes to them.
  Tensors weights{};
  std::string weights_file = "model.safetensors";
  /// Further files to put into the checkpoint, by name, with their contents.
  std::map<std::string, std::string> files{};
  /// Permissions to remove from the checkpoint's folder and files, so that the copy of a private
  /// model stays private.
  std::filesystem::perms withheld_permissions = std::filesystem::perms::none;
  /// The floating-point types that tensors have in `weights_file`, by name, if not their own. The
  /// checkpoint keeps what the conversion loses in another file, so a resume is still exact.
  std::map<std::string, torch::Dtype> types{};
};

class WAYPOST_API Model : public torch::nn::Module {
 public:
  /// The trainer has already moved `batch` to the model's device, apart from the tensors whose
  /// names begin with `host/`. Those stay on the CPU, where reading them does not wait for a GPU.
  virtual Output forward(const Tensors& batch) = 0;

  /// Is called once, when training begins. By default, every parameter and buffer is saved.
  [[nodiscard]] virtual SavedModel saved() const;
};

}  // namespace waypost
