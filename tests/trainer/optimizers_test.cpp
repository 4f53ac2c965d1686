#include <catch2/generators/catch_generators.hpp>
#include <torch/nn/utils/clip_grad.h>
#include <torch/utils.h>
#include <waypost/trainer/optimizers.hpp>

// LibTorch's logging has a macro of this name too.
#undef CHECK
#include <catch2/catch_test_macros.hpp>

namespace waypost::trainer {
namespace {

using torch::optim::AdamWOptions;
using Tensors = std::vector<torch::Tensor>;

Tensors seeded_weights(bool has_strided_one) {
  torch::manual_seed(1);
  Tensors weights{torch::randn({300, 70}), torch::randn({17}), torch::randn({0}),
                  torch::randn({5})};
  if (has_strided_one) weights[1] = torch::randn({4, 6}).t();
  for (torch::Tensor& one : weights) one.requires_grad_();
  return weights;
}

std::vector<torch::optim::OptimizerParamGroup> two_groups(const Tensors& weights) {
  const AdamWOptions other = AdamWOptions(0.03).betas({0.8, 0.95}).eps(1e-6).weight_decay(0);
  return {Tensors{weights[0]},
          {Tensors(weights.begin() + 1, weights.end()), std::make_unique<AdamWOptions>(other)}};
}

/// The last tensor has a gradient only at some steps.
void set_gradients(const Tensors& weights, int step) {
  torch::manual_seed(static_cast<std::uint64_t>(step));
  for (const torch::Tensor& one : weights)
    one.mutable_grad() = torch::randn(one.sizes()) * (step % 2 == 0 ? 1 : 1e-3);
  if (step % 3 != 0) weights.back().mutable_grad().reset();
}

TEST_CASE("the fused AdamW follows LibTorch's, with and without clipping") {
  const bool has_strided_one = GENERATE(false, true);
  const double norm_max = GENERATE(0.0, 1.0);
  const Tensors ours = seeded_weights(has_strided_one);
  const Tensors theirs = seeded_weights(has_strided_one);
  FusedAdamW fused(two_groups(ours), AdamWOptions(0.01).weight_decay(0.1));
  torch::optim::AdamW plain(two_groups(theirs), AdamWOptions(0.01).weight_decay(0.1));
  for (int step = 1; step <= 50; ++step) {
    set_gradients(ours, step);
    set_gradients(theirs, step);
    if (norm_max > 0) {
      const double norm = torch::nn::utils::clip_grad_norm_(theirs, norm_max);
      REQUIRE(std::abs(fused.clip_and_step(norm_max, 1) - norm) < 1e-5 * norm);
    } else {
      fused.step();
    }
    plain.step();
  }
  for (std::size_t index = 0; index < ours.size(); ++index) {
    CHECK(torch::allclose(ours[index], theirs[index], 1e-5, 1e-6));
  }
  CHECK_FALSE(torch::allclose(ours[0], seeded_weights(false)[0], 1e-3, 1e-3));
}

TEST_CASE("a gradient that is not finite changes no weight") {
  const Tensors weights = seeded_weights(false);
  FusedAdamW optimizer(weights);
  set_gradients(weights, 1);
  weights[1].mutable_grad()[3] = std::numeric_limits<float>::infinity();
  CHECK_FALSE(std::isfinite(optimizer.clip_and_step(1, 1)));
  CHECK(torch::equal(weights[0], seeded_weights(false)[0]));
}

}  // namespace
}  // namespace waypost::trainer
