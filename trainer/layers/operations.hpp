// The operations that a transformer's layers consist of. There are three implementations: fused.hpp
// runs our kernels on a CPU, libtorch.hpp runs LibTorch's plain operators on any device, and
// gpu.cpp improves on those for a GPU. All follow the thread's autocast state, and take weights of
// any floating-point type.
//
// To add an operation, declare it here and write it in the first two. tests/trainer/fused_test.cpp
// compares all three.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <torch/types.h>

#include "kernels/layers.hpp"

namespace waypost::trainer {

/// A linear layer, and the low-rank pair that LoRA may put beside it.
struct Projection {
  /// Returns the weights as (outputs, inputs).
  [[nodiscard]] torch::Tensor matrix() const { return is_transposed ? weights.t() : weights; }
  [[nodiscard]] std::int64_t inputs() const { return weights.size(is_transposed ? 0 : 1); }
  [[nodiscard]] std::int64_t outputs() const { return weights.size(is_transposed ? 1 : 0); }

  std::string name;
  torch::Tensor weights;
  bool is_transposed = false;
  /// May be undefined.
  torch::Tensor bias{};

  // LoRA adds `scale` × B × A × dropout(input) to the output. Without LoRA, A and B are undefined.
  torch::Tensor lora_a{};
  torch::Tensor lora_b{};
  double scale = 0;
  double dropout = 0;
};

/// A layer norm over the last dimension, or an RMS norm if it does not subtract the mean.
struct Norm {
  torch::Tensor scale{};
  /// May be undefined.
  torch::Tensor bias{};
  double epsilon = 0;
  bool subtracts_mean = false;
};

/// The angles of a rotary position embedding, each as (rows, length, pairs). Element `i` of a head
/// is rotated together with element `i + pairs`.
struct Rotation {
  torch::Tensor cosines{};
  torch::Tensor sines{};
};

/// Where the examples lie in a batch whose rows are laid end to end.
struct ExampleBounds {
  /// The index of each example's first token and then the number of all tokens, as int32.
  torch::Tensor bounds{};
  std::int64_t longest = 0;
};

struct AttentionSettings {
  std::int64_t heads = 1;
  std::int64_t kv_heads = 1;
  std::int64_t head_dim = 1;
  /// The factor on the products of queries and keys.
  double scale = 1;
  /// Unless this is 0, each scaled score x counts as `cap` × tanh(x / `cap`).
  double cap = 0;
  double dropout = 0;
  /// For each row and position, the first position that it attends to, as int32 on the CPU. The
  /// values must never decrease along a row.
  torch::Tensor first_keys{};
  /// On a GPU, these two must say the same as `first_keys`, in the form that flash attention takes.
  /// Unless the window is 0, a token attends only to that many tokens, itself included.
  ExampleBounds examples{};
  std::int64_t window = 0;
};

class Operations {
 public:
  virtual ~Operations() = default;

  /// Applies several linear layers to one input, and joins their outputs along the last dimension.
  /// The layers must outlive the backward pass. LoRA's dropout applies only while training.
  [[nodiscard]] virtual torch::Tensor project(const torch::Tensor& input,
                                              const std::vector<const Projection*>& layers,
                                              bool is_training) const = 0;
  [[nodiscard]] virtual torch::Tensor normalize(const torch::Tensor& input,
                                                const Norm& norm) const = 0;
  /// With `is_gated`, the activation of the last dimension's first half multiplies its second half.
  [[nodiscard]] virtual torch::Tensor activate(const torch::Tensor& input,
                                               kernels::Activation activation,
                                               bool is_gated) const = 0;
  /// Applies dropout, which depends only on LibTorch's default generator for the input's device.
  [[nodiscard]] virtual torch::Tensor drop(const torch::Tensor& input,
                                           double probability) const = 0;

  // The input of these two is (rows, length, the queries of all heads, the keys, the values).
  /// Rotates the queries and the keys.
  [[nodiscard]] virtual torch::Tensor rotate(const torch::Tensor& input, const Rotation& rotation,
                                             const AttentionSettings& settings) const = 0;
  /// Applies causal attention, and returns (rows, length, heads × head_dim).
  [[nodiscard]] virtual torch::Tensor attend(const torch::Tensor& input,
                                             const AttentionSettings& settings) const = 0;

  /// Returns the sum of the cross-entropies of the logits `input` × `weights`ᵀ, which are capped as
  /// attention's scores are. It holds the logits of only `logit_rows` rows at a time. `input` has a
  /// row for each label, and every label must be a row of `weights`.
  [[nodiscard]] virtual torch::Tensor linear_cross_entropy(const torch::Tensor& input,
                                                           const torch::Tensor& weights,
                                                           const torch::Tensor& labels, double cap,
                                                           std::int64_t logit_rows) const = 0;
};

const Operations& libtorch_operations();
const Operations& gpu_operations();

/// Returns `cap` × tanh(`values` / `cap`), or the values as they are if `cap` is 0.
torch::Tensor soft_capped(const torch::Tensor& values, double cap);

/// The keys and values of one layer's tokens so far, which a model keeps while it generates.
class KvCache {
 public:
  /// Appends the keys and values of an input of `Operations::attend`.
  void append(const torch::Tensor& input, const AttentionSettings& settings);
  /// Returns the attention of the one token that was appended last, within the settings' window.
  [[nodiscard]] torch::Tensor attend(const torch::Tensor& input,
                                     const AttentionSettings& settings) const;
  [[nodiscard]] std::int64_t length() const { return length_; }

 private:
  /// Has the shape (rows, the heads of the keys and then of the values, capacity, head_dim).
  torch::Tensor heads_;
  std::int64_t length_ = 0;
};

}  // namespace waypost::trainer
