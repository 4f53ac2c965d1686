// The cache of keys and values is here too, because it attends with the same operators.

#include "trainer/layers/libtorch.hpp"

#include <algorithm>
#include <limits>

#include <ATen/autocast_mode.h>

#include "trainer/base/device.hpp"
#include "trainer/layers/autograd.hpp"

namespace waypost::trainer {
namespace {

/// Multiplies by weights that may be narrower than the input. Autocast does the casting if it is
/// on.
torch::Tensor apply_weights(const torch::Tensor& input, const torch::Tensor& weights,
                            const torch::Tensor& bias = {}) {
  const bool is_cast = at::autocast::is_autocast_enabled(input.device().type());
  return torch::linear(input, is_cast ? weights : weights.to(input.scalar_type()), bias);
}

/// Views the input of attention as (rows, all heads, length, head_dim).
torch::Tensor by_head(const torch::Tensor& input, const AttentionSettings& settings) {
  return input.unflatten(2, {-1, settings.head_dim}).transpose(1, 2);
}

/// Each tensor is (rows, heads, length, head_dim). `is_visible` is undefined if every query sees
/// every key, or with `is_causal`, every key up to its own position.
torch::Tensor attend_heads(const torch::Tensor& queries, const torch::Tensor& keys,
                           const torch::Tensor& values, const torch::Tensor& is_visible,
                           bool is_causal, const AttentionSettings& settings) {
  if (settings.cap == 0) {
    return torch::scaled_dot_product_attention(
        queries, keys, values, is_visible.defined() ? std::optional(is_visible) : std::nullopt,
        settings.dropout, is_causal, settings.scale);
  }
  torch::Tensor scores = soft_capped(queries.matmul(keys.mT()) * settings.scale, settings.cap);
  if (is_visible.defined())
    scores = scores.masked_fill(~is_visible, -std::numeric_limits<double>::infinity());
  return torch::dropout(scores.softmax(-1), settings.dropout, true).matmul(values);
}

}  // namespace

torch::Tensor LibTorchOperations::project(const torch::Tensor& input,
                                          const std::vector<const Projection*>& layers,
                                          bool is_training) const {
  TensorList outputs;
  for (const Projection* const layer : layers) {
    torch::Tensor output = apply_weights(input, layer->matrix(), layer->bias);
    if (layer->lora_a.defined()) {
      const torch::Tensor low_rank =
          torch::linear(drop(input, is_training ? layer->dropout : 0), layer->lora_a);
      output = output.add(torch::linear(low_rank, layer->lora_b), layer->scale);
    }
    outputs.push_back(output);
  }
  return outputs.size() == 1 ? outputs.front() : torch::cat(outputs, -1);
}

torch::Tensor LibTorchOperations::normalize(const torch::Tensor& input, const Norm& norm) const {
  const torch::Tensor wide = input.to(norm.scale.scalar_type());
  if (norm.subtracts_mean)
    return torch::layer_norm(wide, {wide.size(-1)}, norm.scale, norm.bias, norm.epsilon);
  return norm.scale * (wide * torch::rsqrt(wide.square().mean(-1, true) + norm.epsilon));
}

torch::Tensor LibTorchOperations::activate(const torch::Tensor& input,
                                           kernels::Activation activation, bool is_gated) const {
  using enum kernels::Activation;
  if (is_gated) {
    const TensorList halves = input.chunk(2, -1);
    return activate(halves[0], activation, /*is_gated=*/false) * halves[1];
  }
  if (activation == relu) return torch::relu(input);
  if (activation == silu) return torch::silu(input);
  return torch::gelu(input, activation == gelu_tanh ? "tanh" : "none");
}

torch::Tensor LibTorchOperations::drop(const torch::Tensor& input, double probability) const {
  return torch::dropout(input, probability, true);
}

torch::Tensor LibTorchOperations::rotate(const torch::Tensor& input, const Rotation& rotation,
                                         const AttentionSettings& settings) const {
  const std::int64_t pairs = rotation.cosines.size(-1);
  const torch::Tensor cosines = rotation.cosines.unsqueeze(2);
  const torch::Tensor sines = rotation.sines.unsqueeze(2);
  const TensorList heads =
      input.unflatten(2, {-1, settings.head_dim})
          .split_with_sizes({settings.heads + settings.kv_heads, settings.kv_heads}, 2);
  const TensorList parts =
      heads[0].split_with_sizes({pairs, pairs, settings.head_dim - (2 * pairs)}, 3);
  const torch::Tensor rotated =
      torch::cat({(parts[0] * cosines - parts[1] * sines).type_as(input),
                  (parts[1] * cosines + parts[0] * sines).type_as(input), parts[2]},
                 3);
  return torch::cat({rotated, heads[1]}, 2).flatten(2);
}

torch::Tensor LibTorchOperations::attend(const torch::Tensor& input,
                                         const AttentionSettings& settings) const {
  const TensorList parts =
      by_head(input, settings)
          .split_with_sizes({settings.heads, settings.kv_heads, settings.kv_heads}, 1);
  const std::int64_t sharing = settings.heads / settings.kv_heads;
  const auto for_each_query_head = [&](const torch::Tensor& heads) {
    return sharing > 1 ? heads.repeat_interleave(sharing, 1) : heads;
  };
  torch::Tensor is_visible;
  if (settings.cap > 0 || settings.first_keys.any().item<bool>()) {
    const torch::Tensor keys = torch::arange(input.size(1), input.options().dtype(torch::kInt));
    const torch::Tensor first_keys = to_device(settings.first_keys, input.device()).unsqueeze(2);
    is_visible = (keys.ge(first_keys) & keys.le(keys.unsqueeze(1))).unsqueeze(1);
  }
  return attend_heads(parts[0], for_each_query_head(parts[1]), for_each_query_head(parts[2]),
                      is_visible, /*is_causal=*/!is_visible.defined(), settings)
      .transpose(1, 2)
      .flatten(2);
}

torch::Tensor LibTorchOperations::linear_cross_entropy(const torch::Tensor& input,
                                                       const torch::Tensor& weights,
                                                       const torch::Tensor& labels, double cap,
                                                       std::int64_t logit_rows) const {
  const TensorList blocks = input.split(logit_rows);
  TensorList losses;
  for (const torch::Tensor& block_labels : labels.split(logit_rows)) {
    const auto loss_of = [=](const torch::Tensor& block) {
      const torch::Tensor logits = apply_weights(block, weights).type_as(block);
      return torch::cross_entropy_loss(soft_capped(logits, cap), block_labels, {},
                                       at::Reduction::Sum);
    };
    const torch::Tensor& block = blocks[losses.size()];
    losses.push_back(blocks.size() == 1 ? loss_of(block) : recomputed(loss_of, block, {weights}));
  }
  return torch::stack(losses).sum();
}

const Operations& libtorch_operations() {
  static const LibTorchOperations operations;
  return operations;
}

torch::Tensor soft_capped(const torch::Tensor& values, double cap) {
  return cap == 0 ? values : torch::tanh(values / cap) * cap;
}

void KvCache::append(const torch::Tensor& input, const AttentionSettings& settings) {
  const torch::Tensor added = by_head(input, settings).slice(1, settings.heads);
  const std::int64_t end = length_ + added.size(2);
  if (!heads_.defined() || end > heads_.size(2)) {
    const torch::Tensor larger =
        torch::empty({added.size(0), added.size(1), 2 * end, added.size(3)}, added.options());
    if (length_ > 0) larger.slice(2, 0, length_).copy_(heads_.slice(2, 0, length_));
    heads_ = larger;
  }
  heads_.slice(2, length_, end).copy_(added);
  length_ = end;
}

torch::Tensor KvCache::attend(const torch::Tensor& input, const AttentionSettings& settings) const {
  const std::int64_t window = settings.window;
  const TensorList seen =
      heads_.slice(2, window > 0 ? std::max<std::int64_t>(length_ - window, 0) : 0, length_)
          .chunk(2, 1);
  // The heads that share their keys are passed as the positions of one head.
  const torch::Tensor queries =
      input.slice(2, 0, settings.heads * settings.head_dim)
          .reshape({input.size(0), settings.kv_heads, -1, settings.head_dim});
  // Autocast makes the result bf16, and the fused operations that come next take only fp32.
  return attend_heads(queries, seen[0], seen[1], {}, /*is_causal=*/false, settings)
      .type_as(input)
      .reshape({input.size(0), 1, -1});
}

}  // namespace waypost::trainer
