// Each fused operation against LibTorch's own, in double precision. The GPU's operations run on the
// CPU here, with the host's imitation of their kernels.

#include "trainer/layers/fused.hpp"

#include <torch/csrc/autograd/autograd.h>

#include "trainer/base/device.hpp"
// Last, for its macros.
#include "tests/trainer/with_libtorch.hpp"

namespace waypost::test {
namespace {

using kernels::Arithmetic;
using trainer::Operations;
using trainer::Projection;
using Layer = std::function<torch::Tensor(const Operations&, const TensorList&)>;

/// The gradient of each input but the frozen one, and the output with and without autograd.
TensorList results_of(const Layer& layer, const Operations& operations, TensorList inputs,
                      torch::Dtype type, std::size_t frozen, Precision precision) {
  TensorList trained;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] = inputs[index].to(type).detach().requires_grad_(index != frozen);
    if (index != frozen) trained.push_back(inputs[index]);
  }
  const auto apply = [&] {
    const trainer::Autocast autocast(precision, torch::kCPU);
    torch::manual_seed(3);
    return layer(operations, inputs);
  };
  const torch::Tensor output = apply();
  torch::manual_seed(2);
  TensorList results =
      torch::autograd::grad({output}, trained, {torch::randn(output.sizes()).to(type)});
  results.push_back(output);
  const torch::NoGradGuard no_gradients;
  results.push_back(apply());
  return results;
}

void check_layer(const Layer& layer, const TensorList& inputs, trainer::Matmul matmul = {}) {
  const trainer::FusedOperations fused(matmul);
  const bool is_bf16 = matmul.arithmetic != Arithmetic::fp32;
  const Precision precision = is_bf16 ? Precision::bf16 : Precision::fp32;
  for (std::size_t frozen = inputs.size() == 1 ? 1 : 0; frozen <= inputs.size(); ++frozen) {
    const TensorList wanted = results_of(layer, trainer::libtorch_operations(), inputs,
                                         torch::kDouble, frozen, Precision::fp32);
    const int threads = torch::get_num_threads();
    torch::set_num_threads(3);
    const TensorList on_three = results_of(layer, fused, inputs, torch::kFloat, frozen, precision);
    torch::set_num_threads(1);
    const TensorList got = results_of(layer, fused, inputs, torch::kFloat, frozen, precision);
    torch::set_num_threads(threads);
    for (std::size_t index = 0; index < got.size(); ++index) {
      CAPTURE(frozen, index);
      CHECK(relative_error(got[index], wanted[index]) < (is_bf16 ? 2e-2 : 3e-6));
      // LibTorch's products promise no such thing.
      if (!matmul.is_by_libtorch) CHECK(got[index].equal(on_three[index]));
    }
    if (is_bf16) CHECK(relative_error(got.back(), wanted.back()) > 1e-6);
  }
}

trainer::Matmul each_matmul() {
  const auto [arithmetic, is_by_libtorch] = test::each_of(
      {std::pair(Arithmetic::fp32, false), std::pair(Arithmetic::rounded_bf16, false),
       std::pair(Arithmetic::paired_bf16, false), std::pair(Arithmetic::rounded_bf16, true)});
  return {arithmetic, is_by_libtorch};
}

TEST_CASE("the fused linear layers, with a bias and with LoRA") {
  const kernels::EachTarget target;
  const trainer::Matmul matmul = each_matmul();
  CAPTURE(target.name(), matmul.arithmetic, matmul.is_by_libtorch);
  torch::manual_seed(1);
  std::array<Projection, 2> layers;
  const Layer both = [&](const Operations& operations, const TensorList& x) {
    layers = {{{"", x[1], false, x[2]}, {"", x[3], true, {}, x[4], x[5], 1.5}}};
    return operations.project(x[0], {layers.data(), &layers[1]}, true);
  };
  check_layer(both,
              {torch::randn({2, 33, 35}), torch::randn({61, 35}) / 4, torch::randn({61}),
               torch::randn({35, 40}) / 4, torch::randn({3, 35}) / 4, torch::randn({40, 3})},
              matmul);
}

TEST_CASE("weights in bf16 and fp16 give what their values in fp32 give, for one row too") {
  const kernels::EachTarget target;
  const torch::Dtype type = test::each_of({torch::kBFloat16, torch::kHalf});
  const Operations& fused = trainer::fused_operations();
  torch::manual_seed(1);
  for (const auto& [rows, is_transposed] :
       {std::pair(1, false), {1, true}, {20, false}, {20, true}}) {
    CAPTURE(target.name(), type, rows, is_transposed);
    const torch::Tensor input = torch::randn({rows, 70});
    const Projection narrow{"", torch::randn({70, 70}).to(type), is_transposed, torch::randn({70})};
    const Projection wide{"", narrow.weights.to(torch::kFloat), is_transposed, narrow.bias};
    const torch::Tensor output = fused.project(input, {&narrow}, false);
    CHECK(output.equal(fused.project(input, {&wide}, false)));
    CHECK(relative_error(output, torch::linear(input, wide.matrix(), wide.bias)) < 3e-6);
  }
}

TEST_CASE("the fused cross-entropy, in blocks and with a cap") {
  const kernels::EachTarget target;
  const trainer::Matmul matmul = each_matmul();
  CAPTURE(target.name(), matmul.arithmetic, matmul.is_by_libtorch);
  torch::manual_seed(1);
  const torch::Tensor labels = torch::randint(301, {66}, torch::kLong);
  for (const auto& [cap, rows] : {std::pair(0.0, 66), {0.0, 25}, {2.0, 25}}) {
    check_layer(
        [&](const Operations& operations, const TensorList& x) {
          return operations.linear_cross_entropy(x[0], x[1], labels, cap, rows);
        },
        {torch::randn({66, 35}), torch::randn({301, 35}) / 4}, matmul);
  }
}

TEST_CASE("the fused norms") {
  const kernels::EachTarget target;
  const std::int64_t width = test::each_of({3, 203});
  CAPTURE(target.name(), width);
  torch::manual_seed(1);
  const TensorList inputs{torch::randn({2, 170, width}) + 1, torch::randn({width}),
                          torch::randn({width})};
  const Layer norm = [](const Operations& operations, const TensorList& x) {
    const bool has_bias = x.size() > 2;
    return operations.normalize(x[0], {x[1], has_bias ? x[2] : torch::Tensor(), 1e-2, has_bias});
  };
  check_layer(norm, inputs);
  check_layer(norm, {inputs[0], inputs[1]});
}

TEST_CASE("the fused activations, alone and as gates") {
  using enum kernels::Activation;
  const kernels::EachTarget target;
  torch::manual_seed(1);
  for (const kernels::Activation activation : {gelu, gelu_tanh, relu, silu}) {
    CAPTURE(target.name(), activation);
    const Layer layer = [&](const Operations& operations, const TensorList& x) {
      return operations.activate(x[0], activation, /*is_gated=*/x[0].dim() > 1);
    };
    check_layer(layer, {torch::linspace(-6, 6, 20'001)});
    check_layer(layer, {torch::tensor({-1e9, -200.0, -70.0, -1e-42, 0.0, 70.0, 1e9})});
    check_layer(layer, {torch::randn({500, 74})});
    CHECK(layer(trainer::fused_operations(), {torch::full({1}, NAN)}).isnan().item<bool>());
  }
}

TEST_CASE("the fused rotary embedding, of whole heads and of a part") {
  const kernels::EachTarget target;
  torch::manual_seed(1);
  for (const std::int64_t pairs : {19, 3}) {
    CAPTURE(target.name(), pairs);
    const torch::Tensor angles = torch::randn({2, 30, pairs});
    check_layer(
        [&](const Operations& operations, const TensorList& x) {
          return operations.rotate(x[0], {angles.cos(), angles.sin()}, {4, 2, 38});
        },
        {torch::randn({2, 30, 8L * 38})});
  }
}

TEST_CASE("the GPU's operations, in fp32 and bf16, with vector loads and without") {
  using enum kernels::Activation;
  const std::int64_t width = test::each_of({32, 38});
  const Precision precision = test::each_of({Precision::fp32, Precision::bf16});
  torch::manual_seed(1);
  int number = 0;
  const auto check = [&](const Layer& layer, const TensorList& inputs,
                         bool takes_products = false) {
    const bool is_bf16 = precision == Precision::bf16;
    const torch::Dtype type = is_bf16 && takes_products ? torch::kBFloat16 : torch::kFloat;
    ++number;
    for (std::size_t frozen = inputs.size() == 1 ? 1 : 0; frozen <= inputs.size(); ++frozen) {
      const TensorList wanted = results_of(layer, trainer::libtorch_operations(), inputs,
                                           torch::kDouble, frozen, Precision::fp32);
      const TensorList got =
          results_of(layer, trainer::gpu_operations(), inputs, type, frozen, precision);
      for (std::size_t index = 0; index < got.size(); ++index) {
        CAPTURE(width, precision, number, frozen, index);
        CHECK(relative_error(got[index], wanted[index]) < (is_bf16 ? 2e-2 : 3e-6));
      }
    }
  };
  std::array<Projection, 2> layers;
  check(
      [&](const Operations& operations, const TensorList& x) {
        layers = {{{"", x[1], false, x[2]}, {"", x[3], true, {}, x[4], x[5], 1.5}}};
        return operations.project(x[0], {layers.data(), &layers[1]}, true);
      },
      {torch::randn({2, 9, width}), torch::randn({7, width}) / 4, torch::randn({7}),
       torch::randn({width, 8}) / 4, torch::randn({3, width}) / 4, torch::randn({8, 3})});
  check([](const Operations& operations,
           const TensorList& x) { return operations.normalize(x[0], {x[1], {}, 1e-2}); },
        {torch::randn({2, 9, width}) + 1, torch::randn({width})});
  for (const kernels::Activation activation : {gelu, gelu_tanh, relu, silu}) {
    check([&](const Operations& operations,
              const TensorList& x) { return operations.activate(x[0], activation, true); },
          {torch::randn({2, 3, 2 * (2080 + width)}) * 3}, true);
  }
  for (const std::int64_t pairs : {width / 2, std::int64_t{8}}) {
    const torch::Tensor angles = torch::randn({2, 5, pairs});
    check(
        [&](const Operations& operations, const TensorList& x) {
          return operations.rotate(x[0], {angles.cos(), angles.sin()}, {60, 6, width});
        },
        {torch::randn({2, 5, 72 * width})}, true);
  }
  const torch::Tensor labels = torch::randint(2080 + width, {11}, torch::kLong);
  for (const auto& [cap, rows] : {std::pair(0.0, 11), {2.0, 4}}) {
    check(
        [&](const Operations& operations, const TensorList& x) {
          return operations.linear_cross_entropy(x[0], x[1], labels, cap, rows);
        },
        {torch::randn({11, 9}), torch::randn({2080 + width, 9}) / 4});
  }
}

TEST_CASE("dropout has the right probability, and no pattern") {
  const kernels::EachTarget target;
  const Operations& fused = trainer::fused_operations();
  torch::manual_seed(1);
  const torch::Tensor ones = torch::ones({1001, 999}, torch::requires_grad());
  const torch::Tensor mask = fused.drop(ones, 0.2);
  const torch::Tensor next = fused.drop(ones, 0.2);
  CHECK((mask.eq(0) | mask.eq(1.25)).all().item<bool>());
  // Each of these means is 1, with a deviation below 0.001.
  for (const torch::Tensor& other : {ones, next, mask.roll(1), mask.roll(8), mask.roll(1024)})
    CHECK(std::abs((mask * other).mean().item<double>() - 1) < 0.004);
  CHECK(torch::autograd::grad({mask.sum()}, {ones})[0].equal(mask));
}

TEST_CASE("LoRA's dropout is the same in the backward pass") {
  const Operations& fused = trainer::fused_operations();
  torch::manual_seed(1);
  Projection layer{"", torch::randn({9, 20})};
  const Layer with_lora = [&](const Operations& operations, const TensorList& x) {
    layer = {"", layer.weights, false, {}, x[1], x[2], 2, 0.5};
    if (&operations != &trainer::libtorch_operations())
      return operations.project(x[0], {&layer}, true);
    const torch::Tensor mask = fused.drop(torch::ones({30, 20}), 0.5);
    return x[0].mm(layer.weights.t().to(torch::kDouble)) +
           (2 * (x[0] * mask).mm(x[1].t()).mm(x[2].t()));
  };
  check_layer(with_lora, {torch::randn({30, 20}), torch::randn({4, 20}), torch::randn({9, 4})});
}

TEST_CASE("the fused attention, with shared keys, windows, packed examples and a cap") {
  struct Case {
    std::int64_t length;
    std::int64_t kv_heads;
    std::int64_t head_dim;
    std::int64_t window;
    std::int64_t example_length;
    double cap;
    Arithmetic arithmetic;
  };
  const kernels::EachTarget target;
  using enum Arithmetic;
  torch::manual_seed(1);
  for (const Case& one :
       {Case{1, 4, 10, 999, 999, 0, fp32}, Case{37, 1, 34, 999, 999, 0, fp32},
        Case{530, 2, 16, 999, 999, 0, fp32}, Case{300, 4, 10, 7, 999, 0, fp32},
        Case{330, 1, 10, 120, 150, 1.5, fp32}, Case{200, 2, 10, 999, 1, 0, fp32},
        Case{137, 2, 34, 999, 99, 0, rounded_bf16}, Case{137, 2, 34, 999, 99, 0, paired_bf16}}) {
    CAPTURE(target.name(), one.length, one.arithmetic);
    const torch::Tensor positions = torch::arange(one.length, torch::kInt);
    const torch::Tensor in_window = (positions - one.window + 1).clamp_min(0);
    // The second row has examples packed into it.
    const torch::Tensor first_keys = torch::stack(
        {in_window, torch::maximum(in_window, positions - (positions % one.example_length))});
    check_layer(
        [&](const Operations& operations, const TensorList& x) {
          return operations.attend(x[0],
                                   {4, one.kv_heads, one.head_dim, 0.2, one.cap, 0, first_keys});
        },
        {torch::randn({2, one.length, (4 + (2 * one.kv_heads)) * one.head_dim})}, {one.arithmetic});
  }
}

TEST_CASE("attention's dropout has the right probability, and is the same in the backward pass") {
  const kernels::EachTarget target;
  constexpr std::int64_t size = 110;
  const trainer::AttentionSettings settings{
      2, 1, size, 0.1, 0, 0.5, torch::zeros({1, size}, torch::kInt)};
  // With equal scores and the identity as the values, the output shows what was kept.
  torch::manual_seed(3);
  const torch::Tensor shown = trainer::fused_operations().attend(
      torch::cat({torch::zeros({size, 3 * size}), torch::eye(size)}, 1).unsqueeze(0), settings);
  const torch::Tensor mask = shown[0].unflatten(1, {2, size}).transpose(0, 1).gt(0) * 2.0;
  CHECK(std::abs((mask.sum().item<double>() / (size * (size + 1))) - 1) < 0.04);
  CHECK(!mask[0].equal(mask[1]));
  check_layer(
      [&](const Operations& operations, const TensorList& x) {
        if (&operations != &trainer::libtorch_operations())
          return operations.attend(x[0], settings);
        const torch::Tensor heads = x[0][0].unflatten(1, {4, size}).transpose(0, 1);
        const torch::Tensor is_ahead = torch::ones({size, size}, torch::kBool).triu(1);
        const torch::Tensor scores = heads.slice(0, 0, 2).matmul(heads[2].t()) * 0.1;
        return (scores.masked_fill(is_ahead, -INFINITY).softmax(-1) * mask)
            .matmul(heads[3])
            .transpose(0, 1)
            .flatten(1)
            .unsqueeze(0);
      },
      {torch::randn({1, size, 4 * size})});
}

}  // namespace
}  // namespace waypost::test
