#include "trainer/loop/optimizer_driver.hpp"

#include <cmath>
#include <numbers>
#include <set>
#include <sstream>

#include <torch/serialize/archive.h>
#include <torch/utils.h>
#include <waypost/trainer/optimizers.hpp>

#include "store/base/files.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/loop/checkpoint_files.hpp"
#include "trainer/loop/training_state.hpp"
#include "trainer/optimizers/entry.hpp"

namespace waypost::trainer {
namespace {

using torch::optim::OptimizerParamGroup;

double learning_rate_at(const OptimizerArguments& arguments, std::int64_t step,
                        std::int64_t steps) {
  const std::int64_t warmup = arguments.warmup_steps;
  if (step <= warmup)
    return arguments.learning_rate * static_cast<double>(step) / static_cast<double>(warmup);
  if (arguments.decay == Decay::constant) return arguments.learning_rate;
  const double done = static_cast<double>(step - 1 - warmup) / static_cast<double>(steps - warmup);
  return std::lerp(
      std::min(arguments.final_learning_rate, arguments.learning_rate), arguments.learning_rate,
      arguments.decay == Decay::linear ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2);
}

std::vector<torch::Tensor> only_trainable(std::vector<torch::Tensor> parameters) {
  std::erase_if(parameters, [](const torch::Tensor& one) { return !one.requires_grad(); });
  return parameters;
}

std::string type_of(const torch::optim::Optimizer& optimizer) {
  return c10::demangle(typeid(optimizer).name());
}

}  // namespace

OptimizerAndScheduler default_optimizer(const Model& model, const TrainingArguments& training,
                                        std::int64_t steps) {
  const OptimizerArguments& arguments = training.optimizer;
  std::vector<torch::Tensor> matrices;
  std::vector<torch::Tensor> others;
  for (const torch::Tensor& weights : only_trainable(model.parameters()))
    (weights.dim() >= 2 ? matrices : others).push_back(weights);
  auto optimizer = std::make_shared<FusedAdamW>(
      std::vector<OptimizerParamGroup>{matrices, others},
      torch::optim::AdamWOptions(arguments.learning_rate)
          .betas({arguments.beta1, arguments.beta2})
          .eps(arguments.epsilon)
          .weight_decay(arguments.weight_decay),
      FusedOptions{.master_weights = true, .uses_libtorch_op = !training.optimize});
  dynamic_cast<torch::optim::AdamWOptions&>(optimizer->param_groups()[1].options()).weight_decay(0);
  const auto factor = [arguments, steps](std::int64_t step) {
    return arguments.learning_rate > 0
               ? learning_rate_at(arguments, step, steps) / arguments.learning_rate
               : 0;
  };
  return {std::move(optimizer), factor};
}

OptimizerDriver::OptimizerDriver(OptimizerAndScheduler parts, double clip)
    : parts_(std::move(parts)), clip_(clip) {
  require(parts_.optimizer != nullptr, "create_optimizer_and_scheduler made none");
  std::set<const void*> seen;
  for (const OptimizerParamGroup& group : parts_.optimizer->param_groups()) {
    base_rates_.push_back(group.options().get_lr());
    for (const torch::Tensor& one : group.params()) {
      if (seen.insert(one.unsafeGetTensorImpl()).second) parameters_.push_back(one);
      own_.push_back({one, 0, one.numel()});
    }
  }
  require(!trainable().empty(), "the model has no parameter to train; register its layers");
}

std::vector<torch::Tensor> OptimizerDriver::trainable() const {
  return only_trainable(parameters_);
}

void OptimizerDriver::shard(const std::vector<Bucket>& buckets, Collectives& collectives) {
  require(dynamic_cast<FusedOptimizer*>(parts_.optimizer.get()) != nullptr,
          "optimizer.shard needs FusedAdam, FusedAdamW or FusedSGD; use one, or turn it off");
  shard_collectives_ = &collectives;
  squares_ = torch::empty({1}, torch::device(trainable().front().device()).dtype(torch::kDouble));
  std::map<const void*, const Slot*> slots;
  for (const Bucket& bucket : buckets) {
    for (const Slot& slot : bucket.slots) slots[slot.parameter.unsafeGetTensorImpl()] = &slot;
  }
  auto own = own_.begin();
  for (OptimizerParamGroup& group : parts_.optimizer->param_groups()) {
    for (torch::Tensor& parameter : group.params()) {
      if (const auto found = slots.find(parameter.unsafeGetTensorImpl()); found != slots.end()) {
        own->first = found->second->own_first;
        own->tensor = parameter = found->second->slice;
      }
      ++own;
    }
  }
}

void OptimizerDriver::zero_grad() {
  // LibTorch's `zero_grad` refuses gradients that are views, as those in buckets are.
  for (const torch::Tensor& parameter : parameters_) parameter.mutable_grad().reset();
  for (const OwnElements& own : own_) own.tensor.mutable_grad().reset();
}

OptimizerDriver::Update OptimizerDriver::update(std::int64_t step, double scale) {
  bool owes_squares = shard_collectives_ != nullptr;
  const auto sum_over_shards = [&](const torch::Tensor& squares) {
    if (!std::exchange(owes_squares, false)) return;
    shard_collectives_->all_reduce(squares_.copy_(squares))();
    squares.copy_(squares_);
  };
  try {
    std::vector<OptimizerParamGroup>& groups = parts_.optimizer->param_groups();
    if (parts_.scheduler) {
      const double factor = parts_.scheduler(step);
      for (std::size_t index = 0; index < groups.size(); ++index)
        groups[index].options().set_lr(base_rates_[index] * factor);
    }
    auto* const fused = dynamic_cast<FusedOptimizer*>(parts_.optimizer.get());
    return {groups.front().options().get_lr(),
            fused != nullptr ? fused->clip_and_step_async(clip_, scale, sum_over_shards)
                             : clip_and_step_unfused(scale)};
  } catch (...) {
    // The other ranks wait for this one's part of the norm. With NaN, they skip the update too.
    if (owes_squares) sum_over_shards(squares_.fill_(NAN));
    throw;
  }
}

torch::Tensor OptimizerDriver::clip_and_step_unfused(double scale) {
  const torch::NoGradGuard no_gradients;
  std::vector<torch::Tensor> gradients;
  std::vector<torch::Tensor> norms;
  for (const torch::Tensor& parameter : parameters_) {
    if (!parameter.grad().defined()) continue;
    gradients.push_back(parameter.grad());
    norms.push_back(parameter.grad().norm());
  }
  double squares = 0;
  for (const torch::Tensor& one : norms) squares += std::pow(one.item<double>(), 2);
  const double norm = std::sqrt(squares) * scale;
  if (std::isfinite(norm)) {
    for (const torch::Tensor& gradient : gradients) gradient.mul_(scale * clip_factor(norm, clip_));
    parts_.optimizer->step();
  }
  return torch::scalar_tensor(norm, torch::kDouble);
}

OptimizerState OptimizerDriver::state() const {
  if (const auto* const fused = dynamic_cast<FusedOptimizer*>(parts_.optimizer.get())) {
    OptimizerState state{.tensors = fused->state_tensors(), .archive = {}};
    if (shard_collectives_ != nullptr) describe_slices(own_, state.tensors);
    return state;
  }
  torch::serialize::OutputArchive archive;
  parts_.optimizer->save(archive);
  archive.write("waypost_type", c10::IValue(type_of(*parts_.optimizer)));
  std::ostringstream bytes;
  archive.save_to(bytes);
  return {.tensors = {}, .archive = std::move(bytes).str()};
}

void OptimizerDriver::load(const std::vector<Path>& shards, const World& world,
                           torch::Device device) {
  auto* const fused = dynamic_cast<FusedOptimizer*>(parts_.optimizer.get());
  const Path file = shards.front() / (fused != nullptr ? fused_state_file : archived_state_file);
  if (!store::is_present(file)) refuse_change("another optimizer");
  if (fused != nullptr) {
    const std::size_t nearest = shards.size() * static_cast<std::size_t>(world.rank()) /
                                static_cast<std::size_t>(world.size());
    fused->load_state_tensors(read_fused_state(shards, nearest, own_));
    return;
  }
  std::vector<OptimizerParamGroup>& groups = parts_.optimizer->param_groups();
  const std::vector<OptimizerParamGroup> before = groups;
  torch::serialize::InputArchive archive;
  archive.load_from(file, device);
  c10::IValue type;
  archive.read("waypost_type", type);
  if (type.toStringRef() != type_of(*parts_.optimizer)) refuse_change("another optimizer");
  parts_.optimizer->load(archive);
  for (std::size_t index = 0; index < groups.size(); ++index)
    groups[index].set_options(before[index].options().clone());
}

}  // namespace waypost::trainer
