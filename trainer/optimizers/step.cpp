#include "trainer/optimizers/step.hpp"

#include <cmath>
#include <optional>

#include <torch/utils.h>

#include "kernels/cuda/optimizer.hpp"
#include "kernels/optimizer.hpp"
#include "store/base/check.hpp"
#include "trainer/base/cuda_kernels.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/base/threads.hpp"

namespace waypost {
namespace {

using kernels::Rule;
using kernels::Storage;
using trainer::Entry;
using trainer::FusedState;
using trainer::GroupSettings;

template <typename Options>
GroupSettings adam_settings(const Options& options, bool decouples_decay) {
  const auto [beta1, beta2] = options.betas();
  return {
      .rule = options.amsgrad() ? Rule::amsgrad : Rule::adam,
      .adam = {options.lr(), beta1, beta2, options.eps(), options.weight_decay(), decouples_decay}};
}

GroupSettings settings_of(const torch::optim::OptimizerOptions& options,
                          const torch::optim::OptimizerOptions& defaults) {
  trainer::require(typeid(options) == typeid(defaults),
                   "a parameter group has the options of another optimizer");
  if (const auto* const adamw = dynamic_cast<const torch::optim::AdamWOptions*>(&options))
    return adam_settings(*adamw, true);
  if (const auto* const adam = dynamic_cast<const torch::optim::AdamOptions*>(&options))
    return adam_settings(*adam, false);
  const auto& sgd = dynamic_cast<const torch::optim::SGDOptions&>(options);
  return {.rule = sgd.momentum() == 0 ? Rule::sgd : Rule::momentum,
          .sgd = {sgd.lr(), sgd.momentum(), sgd.dampening(), sgd.weight_decay(), sgd.nesterov()}};
}

std::optional<Storage> storage_of(torch::Dtype type, bool has_master_weights) {
  if (type == torch::kFloat) return Storage::fp32;
  trainer::require(
      type != torch::kHalf || !has_master_weights,
      "fp16 has no master weights, and its moments underflow; keep the model in bf16 or fp32");
  if (type == torch::kHalf) return Storage::fp16;
  if (type == torch::kBFloat16) return has_master_weights ? Storage::split_bf16 : Storage::bf16;
  return std::nullopt;
}

/// Returns the buffer of one part of a state. It creates the part as zeros, or converts it if its
/// parameter has moved to another device or type.
void* prepare_state(torch::Tensor& part, const torch::Tensor& parameter, torch::Dtype type) {
  if (!part.defined()) {
    part = torch::zeros(parameter.sizes(), torch::device(parameter.device()).dtype(type));
  } else if (part.numel() != parameter.numel()) {
    throw Error(ErrorKind::invalid, "a parameter has changed its size; make a new optimizer");
  } else if (part.scalar_type() != type || part.device() != parameter.device()) {
    part = part.to(parameter.device(), type);
  }
  return part.data_ptr();
}

void count_steps_and_set_coefficients(std::span<const Entry> entries,
                                      std::span<kernels::Update> updates, double gradient_scale) {
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const GroupSettings& settings = *entries[index].settings;
    const std::int64_t step = ++entries[index].state->steps;
    if (index > 0 && entries[index - 1].settings == &settings &&
        entries[index - 1].state->steps == step) {
      updates[index].coefficients = updates[index - 1].coefficients;
    } else {
      updates[index].coefficients =
          settings.is_adam() ? kernels::coefficients_for(settings.adam, step, gradient_scale)
                             : kernels::coefficients_for(settings.sgd, step, gradient_scale);
    }
  }
}

}  // namespace

void FusedOptimizer::Step::gather(FusedOptimizer& optimizer) {
  clear();
  groups_.clear();
  ++gather_count_;
  bool is_first = true;
  // Entries point into `groups_`, so it must not reallocate.
  groups_.reserve(optimizer.param_groups_.size());
  for (const torch::optim::OptimizerParamGroup& group : optimizer.param_groups_) {
    const GroupSettings& settings =
        groups_.emplace_back(settings_of(group.options(), optimizer.defaults()));
    for (const torch::Tensor& parameter : group.params()) {
      if (std::exchange(is_first, false) || parameter.is_cpu()) device_ = parameter.device();
      if (!parameter.grad().defined()) continue;
      auto& state = optimizer.state_[parameter.unsafeGetTensorImpl()];
      if (!state) state = std::make_unique<FusedState>();
      auto& own = dynamic_cast<FusedState&>(*state);
      // Tied weights are listed twice by their module, and must step once.
      if (std::exchange(own.last_gather, gather_count_) != gather_count_)
        add(settings, parameter, own);
    }
  }
}

/// The kernel runs on one GPU.
bool FusedOptimizer::Step::is_for_cuda_kernel(const torch::Tensor& parameter) const {
  if (on_gpu_.entries.empty()) return trainer::has_cuda_kernels(parameter.device());
  return on_gpu_.entries.front().parameter->device() == parameter.device();
}

void FusedOptimizer::Step::add(const GroupSettings& settings, const torch::Tensor& parameter,
                               FusedState& state) {
  const torch::Dtype type = parameter.scalar_type();
  const torch::Tensor& gradient = parameter.grad();
  trainer::require(gradient.sizes() == parameter.sizes() && gradient.device() == parameter.device(),
                   "a gradient has another shape or device than its parameter");
  Entry entry{&settings, &state, &parameter};
  if (!parameter.is_contiguous()) entry.weights_copy = parameter.detach().contiguous();
  if (gradient.layout() != torch::kStrided || !gradient.is_contiguous() ||
      gradient.scalar_type() != type)
    entry.gradient_copy = gradient.detach().to_dense().to(type).contiguous();

  const std::optional<Storage> storage = storage_of(type, options_.master_weights);
  const torch::Dtype moments = storage == Storage::split_bf16 ? torch::kFloat : type;
  kernels::Update update{.storage = storage.value_or(Storage::fp32),
                         .rule = settings.rule,
                         .size = static_cast<std::size_t>(parameter.numel()),
                         .weights = entry.weights().data_ptr(),
                         .gradients = entry.gradient().const_data_ptr()};
  if (storage == Storage::split_bf16) {
    // Each master weight starts in the middle of the values that truncate to its bf16 weight. From
    // their lower end, the smallest update towards zero would move that weight by a whole step.
    if (!state.lower_halves.defined()) {
      state.lower_halves = torch::full(parameter.sizes(), std::numeric_limits<std::int16_t>::min(),
                                       parameter.options().dtype(torch::kInt16));
    }
    update.lower_halves = prepare_state(state.lower_halves, parameter, torch::kInt16);
  } else {
    state.lower_halves.reset();
  }
  if (settings.rule != Rule::sgd) update.exp_avg = prepare_state(state.exp_avg, parameter, moments);
  if (settings.is_adam()) update.exp_avg_sq = prepare_state(state.exp_avg_sq, parameter, moments);
  if (settings.rule == Rule::amsgrad)
    update.max_exp_avg_sq = prepare_state(state.max_exp_avg_sq, parameter, moments);

  if (options_.uses_libtorch_op || !storage ||
      !(parameter.is_cpu() || is_for_cuda_kernel(parameter))) {
    for_libtorch_.push_back(std::move(entry));
    return;
  }
  KernelBatch& list = parameter.is_cpu() ? on_cpu_ : on_gpu_;
  list.entries.push_back(std::move(entry));
  list.updates.push_back(update);
}

torch::Tensor FusedOptimizer::Step::sum_of_squares() const {
  const torch::NoGradGuard no_gradients;
  // Apple's GPUs have no fp64.
  const auto options =
      torch::device(device_).dtype(device_.is_mps() ? torch::kFloat : torch::kDouble);
  torch::Tensor total = torch::full(
      {1}, kernels::sum_of_squares(on_cpu_.updates, trainer::on_libtorch_threads), options);
  trainer::add_squares_by_libtorch(for_libtorch_, total);
  if (on_gpu_.entries.empty()) return total;
  const torch::Device gpu = on_gpu_.entries.front().parameter->device();
  trainer::on_current_stream(gpu, [&](auto stream) {
    const auto count = static_cast<std::int64_t>(kernels::cuda::partial_sum_count(on_gpu_.updates));
    const torch::Tensor sums = torch::empty({count}, torch::device(gpu).dtype(torch::kFloat));
    kernels::cuda::sum_squares(on_gpu_.updates, sums.data_ptr<float>(), stream);
    total.add_(sums.sum(torch::kDouble).to(device_));
  });
  return total;
}

double FusedOptimizer::Step::clip_on_host(double squares, double norm_max, double scale) {
  const double norm = std::abs(scale) * std::sqrt(squares);
  if (std::isfinite(norm)) apply(scale * trainer::clip_factor(norm, norm_max));
  return norm;
}

torch::Tensor FusedOptimizer::Step::clip_on_device(const torch::Tensor& squares, double norm_max,
                                                   double scale) {
  torch::Tensor norm = squares.sqrt().mul_(std::abs(scale)).squeeze();
  // This is `clip_factor`. The last term is 0, or NaN if the norm is not finite.
  const torch::Tensor factor = torch::full_like(norm, norm_max > 0 ? norm_max : INFINITY)
                                   .div_(norm + 1e-6)
                                   .clamp_max_(1)
                                   .add_(norm * 0);
  apply(scale, factor);
  return norm;
}

void FusedOptimizer::Step::apply(double gradient_scale, const torch::Tensor& factor) {
  WAYPOST_CHECK(!factor.defined() || on_cpu_.entries.empty());
  const torch::NoGradGuard no_gradients;
  if (options_.maximize) gradient_scale = -gradient_scale;
  for (KernelBatch* const list : {&on_cpu_, &on_gpu_})
    count_steps_and_set_coefficients(list->entries, list->updates, gradient_scale);
  for (const Entry& entry : for_libtorch_) ++entry.state->steps;

  kernels::apply_updates(on_cpu_.updates, trainer::on_libtorch_threads);
  trainer::update_by_libtorch(for_libtorch_, gradient_scale, factor);
  if (!on_gpu_.entries.empty()) {
    const torch::Device gpu = on_gpu_.entries.front().parameter->device();
    const torch::Tensor on_gpu = factor.defined() ? factor.to(gpu, torch::kFloat) : factor;
    trainer::on_current_stream(gpu, [&](auto stream) {
      kernels::cuda::apply_updates(
          on_gpu_.updates, on_gpu.defined() ? on_gpu.const_data_ptr<float>() : nullptr, stream);
    });
  }
  for (const std::vector<Entry>* const entries :
       {&on_cpu_.entries, &on_gpu_.entries, &for_libtorch_}) {
    for (const Entry& entry : *entries) {
      if (entry.weights_copy.defined()) entry.parameter->copy_(entry.weights_copy);
      // The kernels write behind autograd's back. The version tells it, and `fused::Matrix`, of the
      // change.
      entry.parameter->unsafeGetTensorImpl()->bump_version();
    }
  }
}

void FusedOptimizer::Step::clear() {
  for (KernelBatch* const list : {&on_cpu_, &on_gpu_}) {
    list->entries.clear();
    list->updates.clear();
  }
  for_libtorch_.clear();
}

}  // namespace waypost
