// The fused optimizers against LibTorch's own, and the saving and loading of their state.

#include <sstream>

#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/schedulers/step_lr.h>
#include <torch/serialize.h>
#include <waypost/trainer/optimizers.hpp>

#include "tests/trainer/with_libtorch.hpp"

namespace waypost::test {
namespace {

namespace optim = torch::optim;
using Groups = std::vector<optim::OptimizerParamGroup>;

/// With a tail, an empty one, a transposed one, one with gaps, and one that starts off alignment.
TensorList seeded_weights(torch::Dtype type = torch::kFloat) {
  torch::manual_seed(1);
  const auto draw = [type](torch::IntArrayRef sizes) { return torch::randn(sizes).to(type); };
  TensorList weights{draw({300, 71}),        draw({0}), draw({4, 6}).t(), draw({9, 2}).select(1, 0),
                     draw({20}).slice(0, 1), draw({})};
  for (torch::Tensor& one : weights) one = one.detach().requires_grad_();
  return weights;
}

/// The last tensor has a gradient only at some steps.
void set_gradients(const TensorList& weights, int step, double scale = 1) {
  torch::manual_seed(static_cast<std::uint64_t>(step));
  for (const torch::Tensor& one : weights)
    one.mutable_grad() =
        (torch::randn(one.sizes()) * (step % 2 == 0 ? scale : scale / 64)).to(one.scalar_type());
  weights[0].mutable_grad() = weights[0].grad().t().contiguous().t();
  if (step % 3 != 0) weights.back().mutable_grad().reset();
}

template <typename Options>
Groups two_groups(const TensorList& weights, Options options) {
  return {TensorList{weights[0]},
          {TensorList(weights.begin() + 1, weights.end()),
           std::make_unique<Options>(options.lr(0.03))}};
}

double largest_error(const TensorList& got, const TensorList& wanted) {
  double error = 0;
  for (std::size_t index = 0; index < got.size(); ++index) {
    const double one = relative_error(got[index], wanted[index]);
    error = one <= error ? error : one;
  }
  return error;
}

/// Calls `check<Fused, Plain>(options)` for each variant.
template <typename Check>
void for_each_variant(const Check& check) {
  for (const bool flag : {false, true}) {
    CAPTURE(flag);
    check.template operator()<FusedAdamW, optim::AdamW>(
        optim::AdamWOptions(0.01).weight_decay(0.1).betas({0.8, 0.6}).amsgrad(flag));
    check.template operator()<FusedAdam, optim::Adam>(
        optim::AdamOptions(0.01).weight_decay(0.1).eps(1e-3).amsgrad(flag));
    check.template operator()<FusedSGD, optim::SGD>(
        optim::SGDOptions(0.01).weight_decay(0.1).momentum(0.9).nesterov(flag).dampening(
            flag ? 0 : 0.2));
  }
  check.template operator()<FusedSGD, optim::SGD>(optim::SGDOptions(0.01));
}

TEST_CASE("each optimizer follows LibTorch's, with groups, a scheduler, unscaling and clipping") {
  const FusedOptions fused{.maximize = test::each_of({false, true}),
                           .uses_libtorch_op = test::each_of({false, true})};
  for_each_variant([&]<typename Fused, typename Plain>(const auto& options) {
    const TensorList ours = seeded_weights();
    const TensorList theirs = seeded_weights();
    Fused optimizer(two_groups(ours, options), options, fused);
    Plain plain(two_groups(theirs, options), options);
    optim::StepLR our_schedule(optimizer, 5, 0.5);
    optim::StepLR their_schedule(plain, 5, 0.5);
    for (int step = 1; step <= 20; ++step) {
      const bool clips = step % 4 >= 2;
      set_gradients(ours, step, clips ? 1024 : 1);
      set_gradients(theirs, step, fused.maximize ? -1 : 1);
      if (clips) {
        const double norm = torch::nn::utils::clip_grad_norm_(theirs, 5);
        REQUIRE(std::abs(optimizer.clip_and_step(5, 1.0 / 1024) - norm) < 1e-5 * norm);
      } else {
        optimizer.step();
      }
      plain.step();
      our_schedule.step();
      their_schedule.step();
    }
    CHECK(largest_error(ours, theirs) < 2e-6);
    CHECK(largest_error(ours, seeded_weights()) > 1e-2);
  });
}

TEST_CASE("in each type and instruction set, the kernel agrees with LibTorch's fused op") {
  const kernels::EachTarget target;
  const auto [type, has_master_weights, tolerance] = test::each_of(
      {std::tuple(torch::kFloat, false, 1e-6), std::tuple(torch::kHalf, false, 3e-3),
       std::tuple(torch::kBFloat16, false, 2e-2), std::tuple(torch::kBFloat16, true, 8e-3)});
  CAPTURE(target.name(), type, has_master_weights);
  for_each_variant([&]<typename Fused, typename Plain>(const auto& options) {
    const TensorList ours = seeded_weights(type);
    const TensorList theirs = seeded_weights(type);
    Fused optimizer(ours, options, {.master_weights = has_master_weights});
    Fused by_libtorch(theirs, options,
                      {.master_weights = has_master_weights, .uses_libtorch_op = true});
    for (const int step : {2, 6, 8, 12}) {
      set_gradients(ours, step);
      set_gradients(theirs, step);
      optimizer.step();
      by_libtorch.step();
    }
    CHECK(largest_error(ours, theirs) < tolerance);
    CHECK_FALSE(ours[0].equal(seeded_weights(type)[0]));
  });
}

TEST_CASE("master weights keep the small updates that plain bf16 loses") {
  const bool uses_libtorch_op = test::each_of({false, true});
  const auto after = [&](int steps, torch::Dtype type, bool has_master_weights, float start = 1) {
    const torch::Tensor weights = torch::full({20}, start, type).requires_grad_();
    FusedAdamW optimizer({weights}, optim::AdamWOptions(1e-4).weight_decay(0),
                         {false, has_master_weights, uses_libtorch_op});
    weights.mutable_grad() = torch::ones({20}, type);
    for (int step = 0; step < steps; ++step) optimizer.step();
    if (!has_master_weights) return weights[19].item<float>();
    const auto lower = optimizer.state_tensors().at("0/lower_halves")[19].item<std::int16_t>();
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(weights[19].item<float>()) |
                                static_cast<std::uint16_t>(lower));
  };
  // The next bf16 number above 1 is 1 + 2^-7.
  constexpr float middle = 1 + 0x1p-8F;
  CHECK(after(1000, torch::kBFloat16, false) == 1);
  CHECK(std::abs(after(1000, torch::kFloat, false) - 0.9) < 1e-4);
  CHECK(after(1000, torch::kBFloat16, true) == after(1000, torch::kFloat, false, middle));
  // One small update leaves the upper half as it was.
  CHECK(after(1, torch::kBFloat16, true) >= 1);
}

TEST_CASE("a gradient that is not finite changes no weight, and counts as no step") {
  const TensorList weights =
      seeded_weights(test::each_of({torch::kFloat, torch::kHalf, torch::kDouble}));
  const TensorList others = seeded_weights(weights[0].scalar_type());
  FusedAdamW optimizer(weights);
  FusedAdamW other(others);
  set_gradients(weights, 2);
  weights[4].mutable_grad()[3] = test::each_of({INFINITY, NAN});
  CHECK_FALSE(std::isfinite(optimizer.clip_and_step(0, 0.5)));
  set_gradients(weights, 4);
  set_gradients(others, 4);
  optimizer.step();
  other.step();
  CHECK(weights[0].equal(others[0]));
}

// With `uses_libtorch_op`, a CPU decides on the clipping as a GPU does.
TEST_CASE("a step that does not wait clips as one that does, also as two ranks' shards") {
  const FusedOptions fused{.master_weights = true,
                           .uses_libtorch_op = test::each_of({false, true})};
  const torch::Dtype type = test::each_of({torch::kFloat, torch::kBFloat16});
  for_each_variant([&]<typename Fused, typename Plain>(const auto& options) {
    const TensorList ours = seeded_weights(type);
    const TensorList theirs = seeded_weights(type);
    Fused optimizer(ours, options, fused);
    Fused waiting(theirs, options, fused);
    int sums = 0;
    // The other rank's shard has three times the squares, which doubles the norm.
    const auto with_another_rank = [&](const torch::Tensor& squares) {
      ++sums;
      squares.mul_(4);
    };
    CHECK(optimizer.clip_and_step_async(1, 1, with_another_rank).template item<double>() == 0);
    for (const auto& [step, norm_max] : {std::pair(2, 5.0), {3, 5.0}, {4, 0.0}}) {
      set_gradients(ours, step);
      set_gradients(theirs, step);
      const torch::Tensor norm =
          optimizer.clip_and_step_async(2 * norm_max, 0.5, with_another_rank);
      CHECK(norm.dim() == 0);
      CHECK(norm.item<double>() == 2 * waiting.clip_and_step(norm_max, 0.5));
    }
    CHECK(sums == 4);
    CHECK(largest_error(ours, theirs) < (type == torch::kFloat ? 1e-6 : 8e-3));
    CHECK_FALSE(ours[0].equal(seeded_weights(type)[0]));

    const torch::Tensor weights = ours[0].detach().clone();
    Tensors state = optimizer.state_tensors();
    for (auto& [name, tensor] : state) tensor = tensor.clone();
    for (const double squares : {double{INFINITY}, double{NAN}}) {
      const auto overflowing = [&](const torch::Tensor& sum) { sum.fill_(squares); };
      CHECK_FALSE(
          optimizer.clip_and_step_async(1, 1, overflowing).isfinite().template item<bool>());
    }
    CHECK(ours[0].equal(weights));
    for (const auto& [name, tensor] : optimizer.state_tensors())
      CHECK((name == "steps" || tensor.equal(state.at(name))));
  });
}

TEST_CASE("a step that does not wait updates a parameter that has no dimensions") {
  const torch::Tensor temperature = torch::ones({}).requires_grad_();
  FusedSGD optimizer({temperature}, optim::SGDOptions(0.25),
                     {.uses_libtorch_op = test::each_of({false, true})});
  temperature.mutable_grad() = torch::full({}, 4.0F);
  CHECK(optimizer.clip_and_step_async(0, 0.5).item<double>() == 2);
  CHECK(temperature.item<float>() == 0.5);
}

TEST_CASE("a saved optimizer goes on bit for bit, and fits no other") {
  for_each_variant([&]<typename Fused, typename Plain>(const auto& options) {
    const TensorList weights = seeded_weights(torch::kBFloat16);
    Fused optimizer(two_groups(weights, options), options, {.master_weights = true});
    for (const int step : {1, 2}) {
      set_gradients(weights, step);
      optimizer.step();
    }
    optimizer.param_groups()[1].options().set_lr(0.5);
    std::stringstream file;
    torch::save(optimizer, file);
    TensorList copies;
    for (const torch::Tensor& one : weights)
      copies.push_back(one.detach().clone().requires_grad_());
    Fused loaded(two_groups(copies, options), options, {.master_weights = true});
    torch::load(loaded, file);
    set_gradients(weights, 3);
    set_gradients(copies, 3);
    optimizer.step();
    loaded.step();
    CHECK(largest_error(copies, weights) == 0);
    const auto refuses = [&](optim::Optimizer&& other) {
      std::stringstream again(file.str());
      CHECK_THROWS_AS(torch::load(other, again), Error);
    };
    refuses(Fused(two_groups(copies, options), options));
    refuses(Fused(copies, options, {.master_weights = true}));
    using Other = std::conditional_t<std::is_same_v<Fused, FusedAdamW>, FusedAdam, FusedAdamW>;
    Other other(Groups{TensorList{copies[0]}, TensorList(copies.begin() + 1, copies.end())}, 1e-3,
                {.master_weights = true});
    refuses(std::move(other));
    std::swap(copies[0], copies[2]);
    refuses(Fused(two_groups(copies, options), options, {.master_weights = true}));
  });
}

TEST_CASE(
    "tied weights step once, a sparse gradient counts, autograd sees the write, and misuse is "
    "refused") {
  const torch::Tensor table = torch::ones({4, 2}, torch::requires_grad());
  FusedSGD first({table, table}, 0.5);
  FusedSGD optimizer(std::move(first));
  torch::embedding(table, torch::tensor({1, 1}), -1, false, /*sparse=*/true).sum().backward();
  const torch::Tensor stale = table.square().sum();
  optimizer.step();
  CHECK(table.sum(1).equal(torch::tensor({2.0F, 0.0F, 2.0F, 2.0F})));
  CHECK_THROWS(stale.backward());
  CHECK_THROWS(FusedAdamW({table}, optim::AdamWOptions(-1)));
  CHECK_THROWS_AS(optimizer.clip_and_step(NAN), Error);
  const TensorList halves = seeded_weights(torch::kHalf);
  set_gradients(halves, 1);
  CHECK_THROWS_AS(FusedAdamW(halves, 1e-3, {.master_weights = true}).step(), Error);
}

}  // namespace
}  // namespace waypost::test
