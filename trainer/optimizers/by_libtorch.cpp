// The optimizer's path through LibTorch's own fused ops, for the types and devices that have no
// kernel in kernels/, and for `uses_libtorch_op`. entry.hpp declares its two functions.

#include <map>
#include <tuple>
#include <utility>

#include <torch/types.h>

#include "trainer/optimizers/entry.hpp"

namespace waypost::trainer {
namespace {

/// A call is made once it has this many elements, because its copies of master weights and of
/// scaled gradients would otherwise take as much memory as the model.
constexpr std::int64_t elements_per_call = 1 << 26;

/// The arguments of one call to a fused op. Its tensors share a group, a device and a type, and
/// either all or none of them are at their first step.
struct Lists {
  std::vector<const Entry*> entries;
  std::vector<torch::Tensor> weights;
  std::vector<torch::Tensor> gradients;
  std::vector<torch::Tensor> exp_avgs;
  std::vector<torch::Tensor> exp_avg_sqs;
  std::vector<torch::Tensor> max_exp_avg_sqs;
  std::vector<torch::Tensor> steps;
  std::int64_t elements = 0;
  /// On the tensors' device, the gradients' whole scale, and 1 to skip the update. Both are
  /// undefined if the host knows the scale.
  torch::Tensor scale;
  torch::Tensor skips;
};

torch::Tensor joined_halves(const torch::Tensor& upper, const torch::Tensor& lower) {
  return torch::stack({lower, upper.view(torch::kInt16)}, -1).view(torch::kFloat).squeeze(-1);
}

void split_halves(const torch::Tensor& whole, const torch::Tensor& upper,
                  const torch::Tensor& lower) {
  const torch::Tensor halves = whole.unsqueeze(-1).view(torch::kInt16);
  lower.copy_(halves.select(-1, 0));
  upper.copy_(halves.select(-1, 1).view(torch::kBFloat16));
}

void add_entry(Lists& lists, const Entry& entry, double gradient_scale) {
  const FusedState& state = *entry.state;
  const torch::Tensor weights = state.lower_halves.defined()
                                    ? joined_halves(entry.weights(), state.lower_halves)
                                    : entry.weights();
  const torch::Tensor gradient = entry.gradient().to(weights.scalar_type());
  const kernels::Rule rule = entry.settings->rule;
  lists.entries.push_back(&entry);
  lists.weights.push_back(weights);
  lists.elements += weights.numel();
  if (lists.scale.defined()) {
    // A gradient without dimensions would take the scale's type.
    lists.gradients.push_back((gradient * lists.scale).type_as(gradient));
  } else {
    lists.gradients.push_back(gradient_scale == 1 ? gradient : gradient * gradient_scale);
  }
  if (rule != kernels::Rule::sgd) lists.exp_avgs.push_back(state.exp_avg);
  if (!entry.settings->is_adam()) return;
  lists.exp_avg_sqs.push_back(state.exp_avg_sq);
  if (rule == kernels::Rule::amsgrad) lists.max_exp_avg_sqs.push_back(state.max_exp_avg_sq);
  lists.steps.push_back(torch::full({}, state.steps, weights.options().dtype(torch::kFloat)));
}

void call_fused_op(const Lists& lists) {
  const Entry& one = *lists.entries.front();
  const kernels::AdamSettings& adam = one.settings->adam;
  const kernels::SgdSettings& sgd = one.settings->sgd;
  const auto skips = lists.skips.defined() ? std::optional(lists.skips) : std::nullopt;
  const auto call_adam = [&](auto operation) {
    operation(lists.weights, lists.gradients, lists.exp_avgs, lists.exp_avg_sqs,
              lists.max_exp_avg_sqs, lists.steps, adam.learning_rate, adam.beta1, adam.beta2,
              adam.weight_decay, adam.epsilon, !lists.max_exp_avg_sqs.empty(), /*maximize=*/false,
              std::nullopt, skips);
  };
  if (!one.settings->is_adam()) {
    at::_fused_sgd_(lists.weights, lists.gradients, lists.exp_avgs, sgd.weight_decay, sgd.momentum,
                    sgd.learning_rate, sgd.dampening, sgd.nesterov, /*maximize=*/false,
                    one.state->steps == 1, std::nullopt, skips);
  } else if (adam.decouples_decay) {
    call_adam(at::_ops::_fused_adamw_::call);
  } else {
    call_adam(at::_ops::_fused_adam_::call);
  }
  for (std::size_t index = 0; index < lists.entries.size(); ++index) {
    const Entry& entry = *lists.entries[index];
    if (entry.state->lower_halves.defined())
      split_halves(lists.weights[index], entry.weights(), entry.state->lower_halves);
  }
}

}  // namespace

void add_squares_by_libtorch(std::span<const Entry> entries, const torch::Tensor& total) {
  // The squares are added up on each device first, so that only one number leaves it.
  std::map<std::string, torch::Tensor> sums;
  for (const Entry& entry : entries) {
    const torch::Tensor& gradient = entry.gradient();
    const torch::Tensor squares =
        torch::linalg_vector_norm(gradient, 2, std::nullopt, false,
                                  at::promote_types(gradient.scalar_type(), torch::kFloat))
            .square();
    torch::Tensor& sum = sums[gradient.device().str()];
    sum = sum.defined() ? sum + squares : squares;
  }
  for (const auto& [device, sum] : sums) total.add_(sum.to(total.device()));
}

void update_by_libtorch(std::span<const Entry> entries, double gradient_scale,
                        const torch::Tensor& factor) {
  std::map<std::tuple<const GroupSettings*, std::string, torch::Dtype, bool>, Lists> calls;
  for (const Entry& entry : entries) {
    const torch::Tensor& weights = entry.weights();
    if (weights.numel() == 0) continue;
    Lists& lists = calls[{entry.settings, weights.device().str(), weights.scalar_type(),
                          entry.state->steps == 1}];
    if (factor.defined() && lists.entries.empty()) {
      lists.scale = factor.to(weights.device()) * gradient_scale;
      lists.skips = lists.scale.isnan().to(torch::kFloat);
    }
    add_entry(lists, entry, gradient_scale);
    if (lists.elements >= elements_per_call) call_fused_op(std::exchange(lists, {}));
  }
  for (const auto& [kind, lists] : calls) {
    if (!lists.entries.empty()) call_fused_op(lists);
  }
}

}  // namespace waypost::trainer
