// The operations of operations.hpp for a GPU: LibTorch's fused operators where it has them, and the
// kernels of kernels/cuda/ where it has none. What neither can do is left to libtorch.hpp. No
// operation waits for the device. For the tests, all but flash attention also run on a CPU.

#include <ATen/autocast_mode.h>

#include "kernels/cuda/layers.hpp"
#include "trainer/base/cuda_kernels.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/layers/autograd.hpp"
#include "trainer/layers/buffers.hpp"
#include "trainer/layers/libtorch.hpp"

namespace waypost::trainer {
namespace {

/// Returns the type that products with this input have.
torch::Dtype product_type(const torch::Tensor& input) {
  const torch::DeviceType device = input.device().type();
  return at::autocast::is_autocast_enabled(device) ? at::autocast::get_autocast_dtype(device)
                                                   : input.scalar_type();
}

bool suits_cuda_kernels(const torch::Tensor& input) {
  return (input.scalar_type() == torch::kFloat || input.scalar_type() == torch::kBFloat16) &&
         (input.is_cpu() ? kernels::cuda::is_built : has_cuda_kernels(input.device()));
}

kernels::cuda::Rows cuda_rows(const torch::Tensor& contiguous) {
  return {rows_of(contiguous), contiguous.scalar_type() == torch::kBFloat16, contiguous.data_ptr()};
}

/// Each tensor is (the tokens of all rows, heads, head_dim). The kernel itself shares keys among
/// heads, and skips what lies outside a token's example or window.
torch::Tensor flash_attention(const TensorList& heads, const AttentionSettings& settings) {
  const auto& [bounds, longest] = settings.examples;
  const bool slides = settings.window > 0;
  return std::get<0>(at::_flash_attention_forward(
      heads[0], heads[1], heads[2], bounds, bounds, longest, longest, settings.dropout,
      /*is_causal=*/true, /*return_debug_mask=*/false, settings.scale,
      /*window_size_left=*/slides ? settings.window - 1 : -1,
      /*window_size_right=*/slides ? 0 : -1));
}

/// Only a trial can tell whether this LibTorch has the kernel for this card.
bool try_flash_attention(torch::Device device) {
  try {
    const torch::Tensor head =
        torch::zeros({1, 1, 8}, torch::dtype(torch::kBFloat16).device(device));
    const torch::Tensor bounds = torch::arange(2, torch::dtype(torch::kInt).device(device));
    flash_attention({head, head, head}, {.examples = {bounds, 1}});
    return true;
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::Error& error) {
    print_message({}, concat("waypost: attention will be slower without LibTorch's flash kernel: ",
                             as_error(error).what()));
    return false;
  }
}

bool suits_flash_attention(const torch::Tensor& input, const AttentionSettings& settings) {
  // Some cards lack the backward pass for the widest heads.
  const bool has_width =
      settings.head_dim % 8 == 0 &&
      (settings.head_dim <= 192 || (settings.head_dim == 256 && settings.dropout == 0));
  if (!input.is_cuda() || settings.examples.longest < 2 ||
      input.scalar_type() != torch::kBFloat16 || settings.cap > 0 || !has_width)
    return false;
  static const bool is_available = try_flash_attention(input.device());
  return is_available;
}

class GpuOperations : public LibTorchOperations {
 public:
  /// The input is cast once for all layers, and LoRA's second product is added as it is computed.
  [[nodiscard]] torch::Tensor project(const torch::Tensor& input,
                                      const std::vector<const Projection*>& layers,
                                      bool is_training) const override {
    const torch::Dtype type = product_type(input);
    const torch::Tensor rows = input.to(type).reshape({-1, input.size(-1)});
    TensorList outputs;
    for (const Projection* const layer : layers) {
      const torch::Tensor bias = layer->bias.defined() ? layer->bias.to(type) : torch::Tensor();
      outputs.push_back(torch::linear(rows, layer->matrix().to(type), bias));
      if (!layer->lora_a.defined()) continue;
      const torch::Tensor low_rank =
          drop(rows, is_training ? layer->dropout : 0).mm(layer->lora_a.to(type).t());
      outputs.back().addmm_(low_rank, layer->lora_b.to(type).t(), 1, layer->scale);
    }
    c10::DimVector sizes(input.sizes());
    sizes.back() = -1;
    return (outputs.size() == 1 ? outputs.front() : torch::cat(outputs, 1)).view(sizes);
  }

  [[nodiscard]] torch::Tensor normalize(const torch::Tensor& input,
                                        const Norm& norm) const override {
    if (norm.subtracts_mean) return LibTorchOperations::normalize(input, norm);
    return at::rms_norm(input.to(norm.scale.scalar_type()), {input.size(-1)}, norm.scale,
                        norm.epsilon);
  }

  [[nodiscard]] torch::Tensor activate(const torch::Tensor& input, kernels::Activation activation,
                                       bool is_gated) const override {
    if (!is_gated || !suits_cuda_kernels(input))
      return LibTorchOperations::activate(input, activation, is_gated);
    const torch::Tensor rows = input.detach().contiguous();
    const auto gated = [=](const void* gradient, torch::Tensor result) {
      on_current_stream(rows.device(), [&](auto stream) {
        kernels::cuda::activate_gated(cuda_rows(rows), activation, gradient, result.data_ptr(),
                                      stream);
      });
      return result;
    };
    c10::DimVector sizes(rows.sizes());
    sizes.back() /= 2;
    return with_backward(
        gated(nullptr, rows.new_empty(sizes)), {input}, [=](const torch::Tensor& gradient) {
          return TensorList{gated(gradient.const_data_ptr(), rows.new_empty(rows.sizes()))};
        });
  }

  [[nodiscard]] torch::Tensor rotate(const torch::Tensor& input, const Rotation& rotation,
                                     const AttentionSettings& settings) const override {
    if (!suits_cuda_kernels(input)) return LibTorchOperations::rotate(input, rotation, settings);
    const auto heads = static_cast<std::size_t>(settings.heads + settings.kv_heads);
    const auto head_dim = static_cast<std::size_t>(settings.head_dim);
    const auto rotated = [=](const torch::Tensor& rows, bool is_inverse) {
      torch::Tensor output = rows.new_empty(rows.sizes());
      on_current_stream(rows.device(), [&](auto stream) {
        kernels::cuda::rotate(cuda_rows(rows),
                              {{},
                               heads,
                               head_dim,
                               size_of(rotation.cosines, -1),
                               floats_of(rotation.cosines),
                               floats_of(rotation.sines),
                               is_inverse},
                              output.data_ptr(), stream);
      });
      return output;
    };
    return with_backward(
        rotated(input.contiguous(), /*is_inverse=*/false), {input},
        [=](const torch::Tensor& gradient) { return TensorList{rotated(gradient, true)}; });
  }

  [[nodiscard]] torch::Tensor attend(const torch::Tensor& input,
                                     const AttentionSettings& settings) const override {
    if (!suits_flash_attention(input, settings)) return LibTorchOperations::attend(input, settings);
    const TensorList heads =
        input.reshape({input.size(0) * input.size(1), -1, settings.head_dim})
            .split_with_sizes({settings.heads, settings.kv_heads, settings.kv_heads}, 1);
    return flash_attention(heads, settings).reshape({input.size(0), input.size(1), -1});
  }

  /// The gradients are computed in the forward pass, while each block of logits is still there.
  [[nodiscard]] torch::Tensor linear_cross_entropy(const torch::Tensor& input,
                                                   const torch::Tensor& weights,
                                                   const torch::Tensor& labels, double cap,
                                                   std::int64_t logit_rows) const override {
    if (labels.numel() == 0 || !suits_cuda_kernels(input))
      return LibTorchOperations::linear_cross_entropy(input, weights, labels, cap, logit_rows);
    const bool records = at::GradMode::is_enabled();
    const torch::Tensor rows = input.detach().to(product_type(input));
    const torch::Tensor matrix = weights.detach().to(rows.scalar_type());
    const torch::Tensor targets = labels.contiguous();
    const torch::Tensor losses = torch::empty(labels.sizes(), rows.options().dtype(torch::kFloat));
    TensorList row_gradients;
    torch::Tensor matrix_gradient;
    for (std::int64_t first = 0; first < labels.numel(); first += logit_rows) {
      const torch::Tensor block = rows.slice(0, first, first + logit_rows);
      const torch::Tensor logits = block.mm(matrix.t());
      on_current_stream(rows.device(), [&](auto stream) {
        kernels::cuda::cross_entropy(cuda_rows(logits),
                                     {{},
                                      nullptr,
                                      targets.const_data_ptr<std::int64_t>() + first,
                                      static_cast<float>(cap),
                                      records},
                                     floats_of(losses) + first, stream);
      });
      if (records && needs_gradient(input)) row_gradients.push_back(logits.mm(matrix));
      if (!records || !needs_gradient(weights)) continue;
      const torch::Tensor term = logits.t().mm(block);
      matrix_gradient = first == 0 ? term : matrix_gradient.to(torch::kFloat).add_(term);
    }
    const TensorList gradients{row_gradients.empty() ? torch::Tensor() : torch::cat(row_gradients),
                               matrix_gradient};
    return with_backward(losses.sum(), {input, weights}, [gradients](const torch::Tensor& scale) {
      TensorList scaled = gradients;
      // A factor with a dimension makes the product fp32, in the same pass.
      for (torch::Tensor& one : scaled) one = one.defined() ? one * scale.view({1}) : one;
      return scaled;
    });
  }
};

}  // namespace

const Operations& gpu_operations() {
  static const GpuOperations operations;
  return operations;
}

}  // namespace waypost::trainer
