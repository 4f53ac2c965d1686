#include <algorithm>
#include <cmath>

#include <ATen/Parallel.h>
#include <torch/utils.h>
#include <waypost/trainer/optimizers.hpp>

#include "kernels/adamw.hpp"

namespace waypost {
namespace {

using torch::optim::AdamWOptions;
using torch::optim::AdamWParamState;

void on_libtorch_threads(std::size_t count,
                         const std::function<void(std::size_t, std::size_t)>& work) {
  constexpr std::int64_t blocks_worth_a_thread = 4;
  at::parallel_for(0, static_cast<std::int64_t>(count), blocks_worth_a_thread,
                   [&](std::int64_t first, std::int64_t end) {
                     work(static_cast<std::size_t>(first), static_cast<std::size_t>(end));
                   });
}

bool is_plain_floats(const torch::Tensor& tensor) {
  return tensor.is_cpu() && tensor.scalar_type() == torch::kFloat &&
         tensor.layout() == torch::kStrided && tensor.is_contiguous();
}

}  // namespace

struct FusedAdamW::Gathered {
  std::vector<kernels::AdamWTensor> tensors;
  std::vector<std::pair<torch::Tensor, AdamWParamState*>> owners;
};

bool FusedAdamW::is_fusable() const {
  return std::ranges::all_of(param_groups_, [](const torch::optim::OptimizerParamGroup& group) {
    return !dynamic_cast<const AdamWOptions&>(group.options()).amsgrad() &&
           std::ranges::all_of(group.params(), [](const torch::Tensor& weights) {
             return !weights.grad().defined() ||
                    (is_plain_floats(weights) && is_plain_floats(weights.grad()));
           });
  });
}

FusedAdamW::Gathered FusedAdamW::gather() {
  Gathered gathered;
  for (const torch::optim::OptimizerParamGroup& group : param_groups_) {
    const auto& options = dynamic_cast<const AdamWOptions&>(group.options());
    const auto [beta1, beta2] = options.betas();
    for (const torch::Tensor& weights : group.params()) {
      if (!weights.grad().defined()) continue;
      auto& slot = state_[weights.unsafeGetTensorImpl()];
      if (!slot) {
        auto fresh = std::make_unique<AdamWParamState>();
        fresh->step(0).exp_avg(torch::zeros_like(weights)).exp_avg_sq(torch::zeros_like(weights));
        slot = std::move(fresh);
      }
      auto& state = dynamic_cast<AdamWParamState&>(*slot);
      for (const torch::Tensor& moments : {state.exp_avg(), state.exp_avg_sq()}) {
        TORCH_CHECK(is_plain_floats(moments) && moments.numel() == weights.numel(),
                    "the optimizer's state belongs to another model");
      }
      gathered.tensors.push_back(
          {.weights = weights.data_ptr<float>(),
           .gradients = weights.grad().data_ptr<float>(),
           .first_moments = state.exp_avg().data_ptr<float>(),
           .second_moments = state.exp_avg_sq().data_ptr<float>(),
           .size = static_cast<std::size_t>(weights.numel()),
           .step = state.step() + 1,
           .settings = {options.lr(), beta1, beta2, options.eps(), options.weight_decay()}});
      gathered.owners.emplace_back(weights, &state);
    }
  }
  return gathered;
}

void FusedAdamW::apply(const Gathered& gathered, double gradient_scale) {
  kernels::adamw_step(gathered.tensors, static_cast<float>(gradient_scale), on_libtorch_threads);
  for (const auto& [weights, state] : gathered.owners) {
    state->step(state->step() + 1);
    // Autograd must learn of a write that went past it.
    weights.unsafeGetTensorImpl()->bump_version();
  }
}

torch::Tensor FusedAdamW::step(LossClosure closure) {
  torch::Tensor loss;
  if (closure) {
    const torch::AutoGradMode with_gradients(true);
    loss = closure();
  }
  if (is_fusable()) {
    const Gathered gathered = gather();
    apply(gathered, 1);
  } else {
    AdamW::step();
  }
  return loss;
}

double FusedAdamW::clip_and_step(double norm_max, double scale) {
  if (is_fusable()) {
    const Gathered gathered = gather();
    const double norm = scale * kernels::gradient_norm(gathered.tensors, on_libtorch_threads);
    if (std::isfinite(norm)) apply(gathered, scale * clip_factor(norm, norm_max));
    return norm;
  }
  std::vector<torch::Tensor> gradients;
  double squares = 0;
  for (const torch::optim::OptimizerParamGroup& group : param_groups_) {
    for (const torch::Tensor& weights : group.params()) {
      if (!weights.grad().defined()) continue;
      gradients.push_back(weights.grad());
      squares += std::pow(weights.grad().norm().item<double>(), 2);
    }
  }
  const double norm = scale * std::sqrt(squares);
  if (!std::isfinite(norm)) return norm;
  for (const torch::Tensor& gradient : gradients)
    gradient.mul_(scale * clip_factor(norm, norm_max));
  AdamW::step();
  return norm;
}

Tensors FusedAdamW::state_tensors() const {
  Tensors tensors;
  std::vector<std::int64_t> steps;
  for (const torch::optim::OptimizerParamGroup& group : param_groups_) {
    for (const torch::Tensor& weights : group.params()) {
      const std::string number = std::to_string(steps.size());
      const auto found = state_.find(weights.unsafeGetTensorImpl());
      steps.push_back(0);
      if (found == state_.end()) continue;
      const auto& state = dynamic_cast<const AdamWParamState&>(*found->second);
      steps.back() = state.step();
      tensors[number + ".exp_avg"] = state.exp_avg();
      tensors[number + ".exp_avg_sq"] = state.exp_avg_sq();
    }
  }
  tensors["steps"] = torch::tensor(steps);
  return tensors;
}

void FusedAdamW::load_state_tensors(const Tensors& tensors) {
  std::int64_t index = 0;
  for (const torch::optim::OptimizerParamGroup& group : param_groups_) {
    for (const torch::Tensor& weights : group.params()) {
      const std::string number = std::to_string(index);
      const auto steps = tensors.at("steps")[index++].item<std::int64_t>();
      if (steps == 0) continue;
      auto state = std::make_unique<AdamWParamState>();
      state->step(steps)
          .exp_avg(tensors.at(number + ".exp_avg").to(weights.device()))
          .exp_avg_sq(tensors.at(number + ".exp_avg_sq").to(weights.device()));
      state_[weights.unsafeGetTensorImpl()] = std::move(state);
    }
  }
}

}  // namespace waypost
