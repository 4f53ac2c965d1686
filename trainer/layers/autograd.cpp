#include "trainer/layers/autograd.hpp"

#include <algorithm>

#include <ATen/Context.h>
#include <ATen/ThreadLocalState.h>
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/utils.h>

namespace waypost::trainer {
namespace {

/// What a node keeps between its two passes.
struct NodeState : torch::CustomClassHolder {
  torch::Tensor output;
  Backward backward;
  /// The indices of the inputs that need a gradient, which are the only ones that autograd knows.
  std::vector<std::size_t> needed;
};

struct FunctionNode : torch::autograd::Function<FunctionNode> {
  static torch::Tensor forward(torch::autograd::AutogradContext* context, at::TensorList /*inputs*/,
                               const c10::intrusive_ptr<NodeState>& state) {
    context->saved_data["state"] = c10::IValue::make_capsule(state);
    return std::move(state->output);
  }

  static TensorList backward(torch::autograd::AutogradContext* context,
                             const TensorList& gradients) {
    auto& state = dynamic_cast<NodeState&>(*context->saved_data["state"].toCapsule());
    TORCH_CHECK(state.backward, "a backward pass through these layers cannot be repeated");
    const TensorList all = std::exchange(state.backward, nullptr)(gradients[0].contiguous());
    TensorList results;
    for (const std::size_t index : state.needed) results.push_back(all[index]);
    results.emplace_back();  // Autograd also wants one for `state`.
    return results;
  }
};

}  // namespace

torch::Tensor with_backward(torch::Tensor output, const TensorList& inputs, Backward backward) {
  if (!at::GradMode::is_enabled() || std::ranges::none_of(inputs, needs_gradient)) return output;
  const auto state = c10::make_intrusive<NodeState>();
  state->output = std::move(output);
  state->backward = std::move(backward);
  TensorList needed;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (!needs_gradient(inputs[index])) continue;
    needed.push_back(inputs[index]);
    state->needed.push_back(index);
  }
  return FunctionNode::apply(at::TensorList(needed), state);
}

torch::Tensor recomputed(const std::function<torch::Tensor(const torch::Tensor&)>& function,
                         const torch::Tensor& input, TensorList parameters) {
  if (!at::GradMode::is_enabled()) return function(input);
  const at::Generator generator = at::globalContext().defaultGenerator(input.device());
  const torch::Tensor random_state = generator.get_state();
  const at::ThreadLocalState thread_state;
  const torch::Tensor output = [&] {
    const torch::NoGradGuard no_gradients;
    return function(input);
  }();
  std::erase_if(parameters, std::not_fn(needs_gradient));
  TensorList inputs = parameters;
  inputs.push_back(input);
  return with_backward(output, inputs, [=](const torch::Tensor& gradient) {
    const torch::Tensor leaf = input.detach().requires_grad_(input.requires_grad());
    at::Generator same = generator;
    const torch::Tensor later_state = same.get_state();
    same.set_state(random_state);
    const torch::Tensor again = [&] {
      const at::ThreadLocalStateGuard as_before(thread_state);
      // Autocast would cast a leaf only once, and so round its gradients otherwise than before.
      return function(leaf.view_as(leaf));
    }();
    same.set_state(later_state);
    at::autocast::clear_cache();  // It holds copies of weights that are about to change.
    TensorList wanted = parameters;
    if (leaf.requires_grad()) wanted.push_back(leaf);
    return torch::autograd::grad({again}, wanted, {gradient});
  });
}

}  // namespace waypost::trainer
