// Adds nodes to LibTorch's autograd graph whose backward pass is a plain function, and builds
// activation checkpointing on them. Such a node has no second derivative, and runs only once.
#pragma once

#include <functional>
#include <vector>

#include <torch/types.h>

namespace waypost::trainer {

using TensorList = std::vector<torch::Tensor>;

/// Takes the output's gradient, and returns one for each input. The gradient of an input that
/// `needs_gradient` denies is ignored, and may be undefined.
using Backward = std::function<TensorList(const torch::Tensor& gradient)>;

/// Returns whether autograd would differentiate by this tensor, which may be undefined, if it were
/// recording.
inline bool needs_gradient(const torch::Tensor& tensor) {
  return tensor.defined() && tensor.requires_grad();
}

/// Returns `output`, which must have no history, as a function of `inputs`. What `backward`
/// captures is freed as soon as it has run. It may capture `output.detach()`, but never `output`.
torch::Tensor with_backward(torch::Tensor output, const TensorList& inputs, Backward backward);

/// Returns `function(input)`, and keeps nothing but `input` for the backward pass, which calls
/// `function` again with the same autocast state and random numbers. `parameters` must include
/// every other tensor that `function` uses and that needs a gradient.
torch::Tensor recomputed(const std::function<torch::Tensor(const torch::Tensor&)>& function,
                         const torch::Tensor& input, TensorList parameters);

}  // namespace waypost::trainer
