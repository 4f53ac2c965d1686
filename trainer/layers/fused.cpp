#include "trainer/layers/fused.hpp"

#include <ATen/autocast_mode.h>

#include "kernels/attention.hpp"
#include "trainer/base/cpu_features.hpp"
#include "trainer/layers/autograd.hpp"
#include "trainer/layers/buffers.hpp"

namespace waypost::trainer {

Matmul FusedOperations::current_matmul() const {
  return at::autocast::is_autocast_enabled(torch::kCPU) ? under_autocast_ : Matmul();
}

torch::Tensor FusedOperations::normalize(const torch::Tensor& input, const Norm& norm) const {
  const torch::Tensor rows = input.contiguous();
  const torch::Tensor statistics = new_rows(rows, 2);
  const auto arguments = [=] {
    return kernels::Norm{rows_of(rows),   norm.subtracts_mean,   static_cast<float>(norm.epsilon),
                         floats_of(rows), floats_of(norm.scale), floats_of(statistics)};
  };
  const torch::Tensor output = new_floats(rows.sizes());
  kernels::normalize(arguments(), floats_of(norm.bias), floats_of(output), on_libtorch_threads);
  return with_backward(output, {rows, norm.scale, norm.bias}, [=](const torch::Tensor& gradient) {
    TensorList results{new_floats(gradient.sizes()), {}, {}};
    if (needs_gradient(norm.scale)) results[1] = new_floats(norm.scale.sizes());
    kernels::normalize_backward(arguments(), floats_of(gradient), floats_of(results[0]),
                                floats_of(results[1]), on_libtorch_threads);
    if (needs_gradient(norm.bias)) results[2] = sum_of_rows(gradient);
    return results;
  });
}

torch::Tensor FusedOperations::activate(const torch::Tensor& input, kernels::Activation activation,
                                        bool is_gated) const {
  const torch::Tensor rows = input.contiguous();
  const torch::Tensor output = new_rows(rows, rows.size(-1) / (is_gated ? 2 : 1));
  const kernels::Activating arguments{activation, rows_of(output), is_gated, floats_of(rows)};
  kernels::activate(arguments, nullptr, floats_of(output), on_libtorch_threads);
  return with_backward(output, {rows}, [=](const torch::Tensor& gradient) {
    const torch::Tensor result = new_floats(rows.sizes());
    kernels::activate(arguments, floats_of(gradient), floats_of(result), on_libtorch_threads);
    return TensorList{result};
  });
}

torch::Tensor FusedOperations::drop(const torch::Tensor& input, double probability) const {
  if (probability == 0) return input;
  const kernels::Dropout dropout = draw_dropout(probability);
  return with_backward(
      dropped(input.contiguous(), dropout), {input},
      [=](const torch::Tensor& gradient) { return TensorList{dropped(gradient, dropout)}; });
}

torch::Tensor FusedOperations::rotate(const torch::Tensor& input, const Rotation& rotation,
                                      const AttentionSettings& settings) const {
  const auto heads = static_cast<std::size_t>(settings.heads + settings.kv_heads);
  const auto head_dim = static_cast<std::size_t>(settings.head_dim);
  const auto rotated = [=](const torch::Tensor& rows, bool is_inverse) {
    torch::Tensor output = new_floats(rows.sizes());
    kernels::rotate({rows_of(rows), heads, head_dim, size_of(rotation.cosines, -1),
                     floats_of(rotation.cosines), floats_of(rotation.sines), is_inverse},
                    floats_of(rows), floats_of(output), on_libtorch_threads);
    return output;
  };
  return with_backward(
      rotated(input.contiguous(), /*is_inverse=*/false), {input},
      [=](const torch::Tensor& gradient) { return TensorList{rotated(gradient, true)}; });
}

torch::Tensor FusedOperations::attend(const torch::Tensor& input,
                                      const AttentionSettings& settings) const {
  const torch::Tensor heads = input.contiguous();
  const torch::Tensor first_keys = settings.first_keys.contiguous();
  const torch::Tensor output = new_rows(heads, settings.heads * settings.head_dim);
  const torch::Tensor log_sum_exps = new_floats({heads.size(0), settings.heads, heads.size(1)});
  const kernels::Attention attention{.rows = size_of(heads, 0),
                                     .length = size_of(heads, 1),
                                     .heads = static_cast<std::size_t>(settings.heads),
                                     .kv_heads = static_cast<std::size_t>(settings.kv_heads),
                                     .head_dim = static_cast<std::size_t>(settings.head_dim),
                                     .scale = static_cast<float>(settings.scale),
                                     .cap = static_cast<float>(settings.cap),
                                     .dropout = draw_dropout(settings.dropout),
                                     .arithmetic = current_matmul().arithmetic,
                                     .first_keys = first_keys.const_data_ptr<std::int32_t>(),
                                     .input = floats_of(heads),
                                     .output = floats_of(output),
                                     .log_sum_exps = floats_of(log_sum_exps)};
  kernels::attend(attention, on_libtorch_threads);
  // These keep alive what `attention` points to.
  const TensorList kept{heads, first_keys, output.detach(), log_sum_exps};
  return with_backward(output, {heads}, [attention, kept](const torch::Tensor& gradient) {
    const torch::Tensor result = new_floats(kept.front().sizes());
    kernels::attend_backward(attention, floats_of(gradient), floats_of(result),
                             on_libtorch_threads);
    return TensorList{result};
  });
}

const Operations& fused_operations() {
  static const FusedOperations operations({kernels::fastest_bf16(), has_amx()});
  return operations;
}

}  // namespace waypost::trainer
