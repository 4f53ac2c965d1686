// The autograd nodes of operations.hpp that multiply by a matrix of weights: the linear layer, and
// the output layer fused with the cross-entropy.

#include <algorithm>
#include <span>

#include <ATen/autocast_mode.h>
#include <waypost/error.hpp>

#include "kernels/matrix.hpp"
#include "trainer/base/cpu_features.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/base/threads.hpp"
#include "trainer/fused/buffers.hpp"
#include "trainer/fused/operations.hpp"

namespace waypost::trainer::fused {
namespace {

torch::Tensor as_operand(const torch::Tensor& matrix, MatmulPrecision precision) {
  return precision == MatmulPrecision::native_bf16 ? matrix.to(torch::kBFloat16) : matrix;
}

/// Returns `scale` × `left` × `right` + `bias`. Each operand must be contiguous, or the transpose
/// of a contiguous tensor.
torch::Tensor run_gemm(const torch::Tensor& left, const torch::Tensor& right,
                       MatmulPrecision precision, const torch::Tensor& bias = {}, float scale = 1) {
  if (precision == MatmulPrecision::native_bf16) {
    const torch::Tensor result = at::mm(left, right).to(torch::kFloat);
    if (scale != 1) result.mul_(scale);
    return bias.defined() ? result.add_(bias) : result;
  }
  const auto factor = [](const torch::Tensor& matrix) {
    return kernels::MatrixView{floats_of(matrix), size_of(matrix, matrix.is_contiguous() ? 1 : 0),
                               !matrix.is_contiguous()};
  };
  TORCH_CHECK(left.size(1) == right.size(0), "a layer's input has the wrong width");
  torch::Tensor result = new_floats({left.size(0), right.size(1)});
  kernels::gemm({.rows = size_of(left, 0),
                 .columns = size_of(right, 1),
                 .depth = size_of(left, 1),
                 .left = factor(left),
                 .right = factor(right),
                 .result = floats_of(result),
                 .result_stride = size_of(right, 1),
                 .scale = scale,
                 .bias = floats_of(bias),
                 .rounds_to_bf16 = precision == MatmulPrecision::emulated_bf16},
                on_libtorch_threads);
  return result;
}

/// What both nodes share. A node's first two inputs must be the layer's input and its weights.
struct LinearPart {
  static torch::Tensor forward(AutogradContext* context, const torch::Tensor& input,
                               const Matrix& matrix, const torch::Tensor& bias,
                               MatmulPrecision precision, variable_list& saved) {
    const torch::Tensor rows = as_operand(input.detach(), precision);
    const torch::Tensor weights = matrix.for_matmul(precision);
    context->saved_data["is_transposed"] = matrix.is_transposed();
    context->saved_data["precision"] = static_cast<std::int64_t>(precision);
    // Only the weights' gradient needs the input, so frozen weights do not keep it alive.
    saved = {matrix.weights().requires_grad() ? rows : torch::Tensor(), weights};
    return run_gemm(rows, matrix.is_transposed() ? weights : weights.t(), precision, bias);
  }

  static variable_list backward(AutogradContext* context, const variable_list& saved,
                                const torch::Tensor& output_gradient, float scale,
                                std::size_t inputs) {
    const bool is_transposed = context->saved_data["is_transposed"].toBool();
    const auto precision = static_cast<MatmulPrecision>(context->saved_data["precision"].toInt());
    const torch::Tensor gradient = as_operand(output_gradient, precision);
    variable_list results(inputs);
    if (context->needs_input_grad(0))
      results[0] =
          run_gemm(gradient, is_transposed ? saved[1].t() : saved[1], precision, {}, scale);
    if (context->needs_input_grad(1)) {
      results[1] = is_transposed ? run_gemm(saved[0].t(), gradient, precision, {}, scale)
                                 : run_gemm(gradient.t(), saved[0], precision, {}, scale);
    }
    return results;
  }
};

struct Linear : torch::autograd::Function<Linear> {
  static torch::Tensor forward(AutogradContext* context, const torch::Tensor& input,
                               const torch::Tensor& /*weights*/,
                               const std::optional<torch::Tensor>& bias, const Matrix* matrix,
                               MatmulPrecision precision) {
    variable_list saved;
    torch::Tensor output = LinearPart::forward(context, input, *matrix,
                                               bias.value_or(torch::Tensor()), precision, saved);
    context->save_for_backward(saved);
    context->saved_data["trains_bias"] = bias && bias->requires_grad();
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const torch::Tensor gradient = gradients[0].contiguous();
    variable_list results =
        LinearPart::backward(context, context->get_saved_variables(), gradient, 1, 5);
    if (context->saved_data["trains_bias"].toBool()) {
      results[2] = new_floats({gradient.size(1)});
      kernels::sum_rows(rows_of(gradient), floats_of(gradient), floats_of(results[2]),
                        on_libtorch_threads);
    }
    return results;
  }
};

struct LinearCrossEntropy : torch::autograd::Function<LinearCrossEntropy> {
  static torch::Tensor forward(AutogradContext* context, const torch::Tensor& input,
                               const torch::Tensor& /*weights*/, const torch::Tensor& labels,
                               const Matrix* matrix, MatmulPrecision precision,
                               bool needs_gradient) {
    variable_list saved;
    const torch::Tensor logits = LinearPart::forward(context, input, *matrix, {}, precision, saved);
    const std::span given(labels.const_data_ptr<std::int64_t>(), size_of(labels, 0));
    const auto is_token = [&](std::int64_t label) { return label >= 0 && label < logits.size(1); };
    require(given.size() == size_of(logits, 0) && std::ranges::all_of(given, is_token),
            "a label is not one of the model's tokens");
    const torch::Tensor losses = new_floats({logits.size(0)});
    kernels::cross_entropy(rows_of(logits), floats_of(logits), given.data(), floats_of(losses),
                           needs_gradient, on_libtorch_threads);
    // The kernel has overwritten the logits with their gradient.
    saved.push_back(logits);
    context->save_for_backward(saved);
    return losses.sum();
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    return LinearPart::backward(context, saved, saved[2], gradients[0].item<float>(), 6);
  }
};

}  // namespace

MatmulPrecision current_matmul_precision() {
  if (!at::autocast::is_autocast_enabled(torch::kCPU)) return MatmulPrecision::fp32;
  return has_native_bf16() ? MatmulPrecision::native_bf16 : MatmulPrecision::emulated_bf16;
}

torch::Tensor Matrix::for_matmul(MatmulPrecision precision) const {
  if (precision != MatmulPrecision::native_bf16) return weights_.detach().contiguous();
  if (std::exchange(version_in_bf16_, weights_._version()) != weights_._version())
    in_bf16_ = weights_.detach().to(torch::kBFloat16);
  return in_bf16_;
}

torch::Tensor linear(const torch::Tensor& input, const Matrix& matrix, const torch::Tensor& bias,
                     MatmulPrecision precision) {
  const torch::Tensor rows = input.contiguous().view({-1, input.size(-1)});
  const torch::Tensor output =
      Linear::apply(rows, matrix.weights(), if_defined(bias), &matrix, precision);
  c10::DimVector sizes(input.sizes());
  sizes.back() = output.size(1);
  return output.view(sizes);
}

torch::Tensor linear_cross_entropy(const torch::Tensor& input, const Matrix& matrix,
                                   const torch::Tensor& labels, MatmulPrecision precision) {
  return LinearCrossEntropy::apply(input.contiguous(), matrix.weights(), labels.contiguous(),
                                   &matrix, precision, at::GradMode::is_enabled());
}

}  // namespace waypost::trainer::fused
