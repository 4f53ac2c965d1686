// The fused operations that multiply by a matrix of weights: the linear layers with LoRA, and the
// output layer with the cross-entropy.

#include <torch/utils.h>

#include "trainer/layers/autograd.hpp"
#include "trainer/layers/buffers.hpp"
#include "trainer/layers/fused.hpp"

namespace waypost::trainer {
namespace {

/// Two matrices to multiply, or none. Each must have adjacent elements in one of its dimensions.
struct Factors {
  torch::Tensor left{};
  torch::Tensor right{};
};

/// What is done with a product, as `kernels::Result` describes.
struct Storing {
  bool accumulates = false;
  double scale = 1;
  torch::Tensor bias{};
};

kernels::MatrixView view_of(const torch::Tensor& matrix) {
  using enum kernels::ElementType;
  const bool is_transposed = matrix.stride(1) != 1;
  kernels::ElementType type = matrix.scalar_type() == torch::kHalf ? fp16 : fp32;
  if (matrix.scalar_type() == torch::kBFloat16) type = bf16;
  return {matrix.const_data_ptr(), static_cast<std::size_t>(matrix.stride(is_transposed ? 1 : 0)),
          is_transposed, type};
}

kernels::Product product_of(const Factors& factors) {
  if (!factors.left.defined()) return {};
  TORCH_CHECK(factors.left.size(1) == factors.right.size(0), "a layer's input has the wrong width");
  return {view_of(factors.left), view_of(factors.right), size_of(factors.left, 1)};
}

/// Stores the sum of two products in `result`, whose rows must be contiguous.
void multiply_into(const torch::Tensor& result, Matmul matmul, const Factors& first,
                   const Factors& added = {}, const Storing& storing = {}) {
  if (matmul.is_by_libtorch) {
    if (!storing.accumulates) storing.bias.defined() ? result.copy_(storing.bias) : result.zero_();
    for (const auto& [left, right] : {first, added}) {
      if (left.defined())
        result.add_(at::mm(left.to(torch::kBFloat16), right.to(torch::kBFloat16)), storing.scale);
    }
    return;
  }
  kernels::gemm({{floats_of(result), static_cast<std::size_t>(result.stride(0)), size_of(result, 0),
                  size_of(result, 1), storing.accumulates, static_cast<float>(storing.scale),
                  floats_of(storing.bias)},
                 product_of(first),
                 product_of(added),
                 matmul.arithmetic},
                on_libtorch_threads);
}

torch::Tensor multiply(Matmul matmul, const Factors& factors, double scale = 1) {
  torch::Tensor result = new_floats({factors.left.size(0), factors.right.size(1)});
  multiply_into(result, matmul, factors, {}, {.scale = scale});
  return result;
}

torch::Tensor as_matrix(const torch::Tensor& rows) { return rows.view({-1, rows.size(-1)}); }

/// One layer of `project`, from its forward pass to its backward pass.
class ProjectionPass {
 public:
  ProjectionPass(const Projection& layer, Matmul matmul, bool is_training)
      : layer_(&layer), matmul_(matmul), dropout_(draw_dropout(is_training ? layer.dropout : 0)) {}

  [[nodiscard]] std::int64_t outputs() const { return layer_->outputs(); }

  void forward(const torch::Tensor& input, const torch::Tensor& output) {
    const Projection& layer = *layer_;
    // Only the weights' gradients need the input, so a frozen layer does not keep it alive.
    if (needs_gradient(layer.weights) || needs_gradient(layer.lora_a)) input_ = input;
    Factors lora;
    if (layer.lora_a.defined()) {
      low_rank_ = multiply(matmul_, {dropped(input, dropout_), layer.lora_a.t()}, layer.scale);
      lora = {low_rank_, layer.lora_b.t()};
    }
    multiply_into(output, matmul_, {input, layer.matrix().t()}, lora, {.bias = layer.bias});
  }

  /// Appends the gradients of the weights, the bias, A and B to `results`. It also stores the
  /// input's gradient, unless `input_gradient` is undefined.
  void backward(const torch::Tensor& gradient, const torch::Tensor& input_gradient,
                bool accumulates, TensorList& results) const {
    const Projection& layer = *layer_;
    torch::Tensor weights;
    if (needs_gradient(layer.weights)) {
      weights = multiply(matmul_, layer.is_transposed ? Factors{input_.t(), gradient}
                                                      : Factors{gradient.t(), input_});
    }
    results.push_back(weights);
    results.push_back(needs_gradient(layer.bias) ? sum_of_rows(gradient.contiguous())
                                                 : torch::Tensor());
    Factors lora;
    if (layer.lora_a.defined())
      lora = {multiply(matmul_, {gradient, layer.lora_b}, layer.scale), layer.lora_a};
    results.push_back(needs_gradient(layer.lora_a)
                          ? multiply(matmul_, {lora.left.t(), dropped(input_, dropout_)})
                          : torch::Tensor());
    // The large operand is on the right, where it is packed without being transposed.
    results.push_back(needs_gradient(layer.lora_b)
                          ? multiply(matmul_, {low_rank_.t(), gradient}).t().contiguous()
                          : torch::Tensor());
    if (!input_gradient.defined()) return;
    const bool drops = lora.left.defined() && dropout_.probability > 0;
    multiply_into(input_gradient, matmul_, {gradient, layer.matrix()}, drops ? Factors() : lora,
                  {.accumulates = accumulates});
    if (drops) input_gradient.add_(dropped(multiply(matmul_, lora), dropout_));
  }

 private:
  const Projection* layer_;
  Matmul matmul_;
  kernels::Dropout dropout_;
  torch::Tensor input_;
  /// LoRA's `scale` × A × dropout(input).
  torch::Tensor low_rank_;
};

}  // namespace

torch::Tensor FusedOperations::project(const torch::Tensor& input,
                                       const std::vector<const Projection*>& layers,
                                       bool is_training) const {
  TensorList inputs{input};
  std::vector<ProjectionPass> passes;
  std::int64_t width = 0;
  for (const Projection* const layer : layers) {
    inputs.insert(inputs.end(), {layer->weights, layer->bias, layer->lora_a, layer->lora_b});
    width += passes.emplace_back(*layer, current_matmul(), is_training).outputs();
  }
  const torch::Tensor output = new_rows(input, width);
  {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    const torch::Tensor rows = as_matrix(input.contiguous());
    const torch::Tensor columns = as_matrix(output);
    std::int64_t column = 0;
    for (ProjectionPass& pass : passes) {
      pass.forward(rows, columns.narrow(1, column, pass.outputs()));
      column += pass.outputs();
    }
  }
  const std::int64_t input_width = needs_gradient(input) ? input.size(-1) : 0;
  return with_backward(
      output, inputs, [passes = std::move(passes), input_width](const torch::Tensor& gradient) {
        TensorList results{input_width > 0 ? new_rows(gradient, input_width) : torch::Tensor()};
        const torch::Tensor rows = input_width > 0 ? as_matrix(results[0]) : torch::Tensor();
        std::int64_t column = 0;
        for (const ProjectionPass& pass : passes) {
          pass.backward(as_matrix(gradient).narrow(1, column, pass.outputs()), rows,
                        /*accumulates=*/column > 0, results);
          column += pass.outputs();
        }
        return results;
      });
}

// The gradients are computed in the forward pass, while each block of logits is still there. The
// backward pass only scales them.
torch::Tensor FusedOperations::linear_cross_entropy(const torch::Tensor& input,
                                                    const torch::Tensor& weights,
                                                    const torch::Tensor& labels, double cap,
                                                    std::int64_t logit_rows) const {
  const Matmul matmul = current_matmul();
  const bool records = at::GradMode::is_enabled();
  const std::int64_t count = input.size(0);
  const torch::Tensor losses = new_floats({count});
  TensorList gradients(2);
  if (records && needs_gradient(input)) gradients[0] = new_floats(input.sizes());
  if (records && needs_gradient(weights))
    gradients[1] = count > 0 ? new_floats(weights.sizes()) : torch::zeros(weights.sizes());
  const torch::Tensor rows = input.detach().contiguous();
  const torch::Tensor matrix = weights.detach();
  const torch::Tensor targets = labels.contiguous();
  const torch::Tensor room = new_floats({std::min(logit_rows, count), matrix.size(0)});
  for (std::int64_t first = 0; first < count; first += logit_rows) {
    const std::int64_t size = std::min(logit_rows, count - first);
    const torch::Tensor block = rows.narrow(0, first, size);
    const torch::Tensor logits = room.narrow(0, 0, size);
    multiply_into(logits, matmul, {block, matrix.t()});
    kernels::cross_entropy(
        {rows_of(logits), floats_of(logits), targets.const_data_ptr<std::int64_t>() + first,
         static_cast<float>(cap), records},
        floats_of(losses) + first, on_libtorch_threads);
    if (gradients[0].defined())
      multiply_into(gradients[0].narrow(0, first, size), matmul, {logits, matrix});
    if (gradients[1].defined())
      multiply_into(gradients[1], matmul, {logits.t(), block}, {}, {.accumulates = first > 0});
  }
  return with_backward(losses.sum(), {input, weights}, [gradients](const torch::Tensor& gradient) {
    const auto scale = gradient.item<float>();
    for (const torch::Tensor& one : gradients) {
      if (one.defined() && scale != 1) one.mul_(scale);
    }
    return gradients;
  });
}

}  // namespace waypost::trainer
