// Each fused layer against autograd over LibTorch's own operations, in double precision.

#include <torch/csrc/autograd/autograd.h>

#include "trainer/fused/operations.hpp"
// Last, for its macros.
#include "tests/trainer/with_libtorch.hpp"

namespace waypost::test {
namespace {

namespace fused = trainer::fused;
using fused::MatmulPrecision;
using Layer = std::function<torch::Tensor(const TensorList&)>;

/// The output, and the gradient of each input but the frozen one.
TensorList results_of(const Layer& layer, TensorList inputs, torch::Dtype type,
                      std::size_t frozen) {
  TensorList trained;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] = inputs[index].to(type).detach().requires_grad_(index != frozen);
    if (index != frozen) trained.push_back(inputs[index]);
  }
  const torch::Tensor output = layer(inputs);
  torch::manual_seed(2);
  TensorList results =
      torch::autograd::grad({output}, trained, {torch::randn(output.sizes()).to(type)});
  results.push_back(output);
  const torch::NoGradGuard no_gradients;
  results.push_back(layer(inputs));
  return results;
}

void check_layer(const Layer& ours, const Layer& plain, const TensorList& inputs,
                 double tolerance = 3e-6) {
  for (std::size_t frozen = inputs.size() == 1 ? 1 : 0; frozen <= inputs.size(); ++frozen) {
    const TensorList wanted = results_of(plain, inputs, torch::kDouble, frozen);
    const int threads = torch::get_num_threads();
    torch::set_num_threads(3);
    const TensorList on_three = results_of(ours, inputs, torch::kFloat, frozen);
    torch::set_num_threads(1);
    const TensorList got = results_of(ours, inputs, torch::kFloat, frozen);
    torch::set_num_threads(threads);
    for (std::size_t index = 0; index < got.size(); ++index) {
      CAPTURE(frozen, index);
      CHECK(relative_error(got[index], wanted[index]) < tolerance);
      // LibTorch's products in bf16 promise no such thing.
      if (tolerance < 1e-4) CHECK(got[index].equal(on_three[index]));
    }
  }
}

double tolerance_for(MatmulPrecision precision) {
  return precision == MatmulPrecision::fp32 ? 3e-6 : 2e-2;
}

TEST_CASE("the fused linear layer, and with it the cross-entropy") {
  const kernels::EachTarget target;
  const MatmulPrecision precision = test::each_of(
      {MatmulPrecision::fp32, MatmulPrecision::emulated_bf16, MatmulPrecision::native_bf16});
  const bool is_transposed = test::each_of({false, true});
  CAPTURE(target.name(), precision, is_transposed);
  torch::manual_seed(1);
  const torch::Tensor weights = torch::randn({301, 35}) / 4;
  const TensorList inputs{torch::randn({2, 33, 35}),
                          is_transposed ? weights.t().contiguous() : weights, torch::randn({301})};
  const auto matrix = [&](const TensorList& x) { return fused::Matrix(x[1], is_transposed); };
  const auto plain = [&](const TensorList& x) {
    return torch::linear(x[0], is_transposed ? x[1].t() : x[1],
                         x.size() > 2 ? x[2] : torch::Tensor());
  };
  check_layer([&](const TensorList& x) { return fused::linear(x[0], matrix(x), x[2], precision); },
              plain, inputs, tolerance_for(precision));
  const double error =
      relative_error(fused::linear(inputs[0], matrix(inputs), inputs[2], precision), plain(inputs));
  CHECK((error > 1e-4) == (precision != MatmulPrecision::fp32));

  const torch::Tensor labels = torch::randint(301, {66}, torch::kLong);
  check_layer(
      [&](const TensorList& x) {
        return fused::linear_cross_entropy(x[0], matrix(x), labels, precision);
      },
      [&](const TensorList& x) {
        return torch::cross_entropy_loss(plain(x), labels, {}, at::Reduction::Sum);
      },
      {inputs[0].flatten(0, 1), inputs[1]}, tolerance_for(precision));
  CHECK_THROWS(fused::linear_cross_entropy(inputs[0].flatten(0, 1), matrix(inputs), labels + 301,
                                           precision));
}

TEST_CASE("a matrix's copy in bf16 is kept until it changes") {
  const fused::Matrix matrix(torch::ones({2, 2}));
  const torch::Tensor copy = matrix.for_matmul(MatmulPrecision::native_bf16);
  CHECK(copy.is_same(matrix.for_matmul(MatmulPrecision::native_bf16)));
  matrix.weights().mul_(3);
  CHECK(matrix.for_matmul(MatmulPrecision::native_bf16).sum().item<float>() == 12);
}

TEST_CASE("the fused norms") {
  const kernels::EachTarget target;
  const std::int64_t width = test::each_of({3, 203});
  CAPTURE(target.name(), width);
  torch::manual_seed(1);
  const TensorList inputs{torch::randn({2, 170, width}) + 1, torch::randn({width}),
                          torch::randn({width})};
  check_layer(
      [](const TensorList& x) { return fused::normalize(x[0], x[1], x[2], 1e-2, true); },
      [&](const TensorList& x) { return torch::layer_norm(x[0], {width}, x[1], x[2], 1e-2); },
      inputs);
  check_layer([](const TensorList& x) { return fused::normalize(x[0], x[1], {}, 1e-2, false); },
              [](const TensorList& x) {
                return x[1] * x[0] * torch::rsqrt(x[0].square().mean(-1, true) + 1e-2);
              },
              {inputs[0], inputs[1]});
}

TEST_CASE("the fused activations") {
  using kernels::Activation;
  const kernels::EachTarget target;
  CAPTURE(target.name());
  const std::map<Activation, Layer> activations{
      {Activation::gelu, [](const TensorList& x) { return torch::gelu(x[0]); }},
      {Activation::gelu_tanh, [](const TensorList& x) { return torch::gelu(x[0], "tanh"); }},
      {Activation::silu, [](const TensorList& x) { return torch::silu(x[0]); }}};
  for (const auto& [activation, plain] : activations) {
    const Layer ours = [activation](const TensorList& x) {
      return fused::activate(x[0], activation);
    };
    check_layer(ours, plain, {torch::linspace(-6, 6, 20'001)});
    check_layer(ours, plain, {torch::tensor({-1e9, -200.0, -70.0, -1e-42, 0.0, 70.0, 1e9})});
    CHECK(ours({torch::full({1}, NAN)}).isnan().item<bool>());
  }
}

TEST_CASE("dropout's mask has the right chance, and no pattern") {
  const kernels::EachTarget target;
  torch::manual_seed(1);
  const torch::Tensor mask = fused::dropout_mask({1001, 999}, 0.2);
  const torch::Tensor next = fused::dropout_mask({1001, 999}, 0.2);
  CHECK((mask.eq(0) | mask.eq(1.25)).all().item<bool>());
  // Each of these means is 1, with a deviation below 0.001.
  for (const torch::Tensor& other :
       {torch::ones_like(mask), next, mask.roll(1), mask.roll(8), mask.roll(1024)})
    CHECK(std::abs((mask * other).mean().item<double>() - 1) < 0.004);
  torch::manual_seed(1);
  CHECK(fused::dropout_mask({37}, 0.2).equal(mask[0].narrow(0, 0, 37)));
}

TEST_CASE("the fused attention, with shared keys and with dropout") {
  const kernels::EachTarget target;
  const auto [length, kv_heads, drops, precision] =
      test::each_of({std::tuple(1, 4, false, MatmulPrecision::fp32),
                     std::tuple(37, 1, true, MatmulPrecision::fp32),
                     std::tuple(200, 2, false, MatmulPrecision::fp32),
                     std::tuple(100, 2, true, MatmulPrecision::fp32),
                     std::tuple(37, 4, false, MatmulPrecision::emulated_bf16)});
  CAPTURE(target.name(), length, kv_heads, drops);
  torch::manual_seed(1);
  const torch::Tensor mask =
      drops ? torch::empty({2, 4, length, length}).bernoulli_(0.5) * 2 : torch::Tensor();
  const auto plain = [&](const TensorList& x) {
    const TensorList parts =
        x[0].unflatten(2, {-1, 10}).transpose(1, 2).split_with_sizes({4, kv_heads, kv_heads}, 1);
    const auto shared = [&](const torch::Tensor& heads) {
      return heads.repeat_interleave(4 / kv_heads, 1);
    };
    const torch::Tensor is_ahead = torch::ones({length, length}, torch::kBool).triu(1);
    const torch::Tensor probabilities =
        (parts[0].matmul(shared(parts[1]).mT()) * 0.3).masked_fill(is_ahead, -INFINITY).softmax(-1);
    return (drops ? probabilities * mask : probabilities)
        .matmul(shared(parts[2]))
        .transpose(1, 2)
        .flatten(2);
  };
  check_layer(
      [&](const TensorList& x) { return fused::attend(x[0], mask, {4, kv_heads, 0.3, precision}); },
      plain, {torch::randn({2, length, (4L + (2L * kv_heads)) * 10})}, tolerance_for(precision));
}

}  // namespace
}  // namespace waypost::test
