// The autograd nodes of operations.hpp for norms, activations and attention, and dropout's mask. A
// node's `backward` returns one tensor for each argument of its `forward`, undefined where that
// argument has no gradient.

#include "kernels/attention.hpp"
#include "trainer/base/threads.hpp"
#include "trainer/fused/buffers.hpp"
#include "trainer/fused/operations.hpp"

namespace waypost::trainer::fused {
namespace {

struct Normalize : torch::autograd::Function<Normalize> {
  static torch::Tensor forward(AutogradContext* context, const torch::Tensor& input,
                               const torch::Tensor& scale, const std::optional<torch::Tensor>& bias,
                               double epsilon, bool subtracts_mean) {
    const torch::Tensor statistics = new_floats({2 * input.numel() / input.size(-1)});
    torch::Tensor output = new_floats(input.sizes());
    kernels::normalize({rows_of(input), subtracts_mean, static_cast<float>(epsilon),
                        floats_of(input), floats_of(scale), floats_of(statistics)},
                       floats_of(bias.value_or(torch::Tensor())), floats_of(output),
                       on_libtorch_threads);
    context->save_for_backward({input, scale, statistics});
    context->saved_data["subtracts_mean"] = subtracts_mean;
    context->saved_data["trains_bias"] = bias && bias->requires_grad();
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const torch::Tensor gradient = gradients[0].contiguous();
    variable_list results(5);
    results[0] = new_floats(gradient.sizes());
    if (context->needs_input_grad(1)) results[1] = new_floats(saved[1].sizes());
    kernels::normalize_backward({rows_of(gradient), context->saved_data["subtracts_mean"].toBool(),
                                 0, floats_of(saved[0]), floats_of(saved[1]), floats_of(saved[2])},
                                floats_of(gradient), floats_of(results[0]), floats_of(results[1]),
                                on_libtorch_threads);
    if (context->saved_data["trains_bias"].toBool()) {
      results[2] = new_floats(saved[1].sizes());
      kernels::sum_rows(rows_of(gradient), floats_of(gradient), floats_of(results[2]),
                        on_libtorch_threads);
    }
    return results;
  }
};

struct Activate : torch::autograd::Function<Activate> {
  static torch::Tensor run(kernels::Activation activation, const torch::Tensor& input,
                           const torch::Tensor& gradient) {
    torch::Tensor output = new_floats(input.sizes());
    kernels::activate(activation, static_cast<std::size_t>(input.numel()), floats_of(input),
                      floats_of(gradient), floats_of(output), on_libtorch_threads);
    return output;
  }

  static torch::Tensor forward(AutogradContext* context, const torch::Tensor& input,
                               kernels::Activation activation) {
    context->save_for_backward({input});
    context->saved_data["activation"] = static_cast<std::int64_t>(activation);
    return run(activation, input, {});
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const auto activation =
        static_cast<kernels::Activation>(context->saved_data["activation"].toInt());
    return {run(activation, context->get_saved_variables()[0], gradients[0].contiguous()),
            torch::Tensor()};
  }
};

struct Attend : torch::autograd::Function<Attend> {
  /// `tensors` holds the input, the probabilities and the mask.
  static kernels::Attention describe(AutogradContext* context, const variable_list& tensors) {
    const auto heads = static_cast<std::size_t>(context->saved_data["heads"].toInt());
    const auto kv_heads = static_cast<std::size_t>(context->saved_data["kv_heads"].toInt());
    return {.rows = size_of(tensors[0], 0),
            .length = size_of(tensors[0], 1),
            .heads = heads,
            .kv_heads = kv_heads,
            .head_dim = size_of(tensors[0], 2) / (heads + (2 * kv_heads)),
            .scale = static_cast<float>(context->saved_data["scale"].toDouble()),
            .rounds_to_bf16 = context->saved_data["rounds_to_bf16"].toBool(),
            .input = floats_of(tensors[0]),
            .probabilities = floats_of(tensors[1]),
            .mask = floats_of(tensors[2])};
  }

  static torch::Tensor forward(AutogradContext* context, const torch::Tensor& input,
                               const std::optional<torch::Tensor>& mask,
                               const AttentionSettings& settings, bool needs_gradient) {
    context->saved_data["heads"] = settings.heads;
    context->saved_data["kv_heads"] = settings.kv_heads;
    context->saved_data["scale"] = settings.scale;
    context->saved_data["rounds_to_bf16"] = settings.precision != MatmulPrecision::fp32;
    const std::int64_t rows = input.size(0);
    const std::int64_t length = input.size(1);
    const variable_list tensors{
        input,
        needs_gradient ? new_floats({rows, settings.heads, length, length}) : torch::Tensor(),
        mask.value_or(torch::Tensor())};
    const kernels::Attention attention = describe(context, tensors);
    torch::Tensor output =
        new_floats({rows, length, static_cast<std::int64_t>(attention.heads * attention.head_dim)});
    kernels::attend(attention, floats_of(output), on_libtorch_threads);
    context->save_for_backward(tensors);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    variable_list results(4);
    results[0] = new_floats(saved[0].sizes());
    kernels::attend_backward(describe(context, saved), floats_of(gradients[0].contiguous()),
                             floats_of(results[0]), on_libtorch_threads);
    return results;
  }
};

}  // namespace

torch::Tensor normalize(const torch::Tensor& input, const torch::Tensor& scale,
                        const torch::Tensor& bias, double epsilon, bool subtracts_mean) {
  return Normalize::apply(input.contiguous(), scale, if_defined(bias), epsilon, subtracts_mean);
}

torch::Tensor activate(const torch::Tensor& input, kernels::Activation activation) {
  if (activation == kernels::Activation::relu) return torch::relu(input);
  return Activate::apply(input.contiguous(), activation);
}

torch::Tensor dropout_mask(torch::IntArrayRef sizes, double probability) {
  const auto seed =
      static_cast<std::uint64_t>(torch::empty({}, torch::kLong).random_().item<std::int64_t>());
  torch::Tensor mask = new_floats(sizes);
  kernels::draw_mask(static_cast<std::size_t>(mask.numel()), probability, seed, floats_of(mask),
                     on_libtorch_threads);
  return mask;
}

torch::Tensor attend(const torch::Tensor& input, const torch::Tensor& mask,
                     const AttentionSettings& settings) {
  return Attend::apply(input.contiguous(), if_defined(mask), settings,
                       at::GradMode::is_enabled() && input.requires_grad());
}

}  // namespace waypost::trainer::fused
