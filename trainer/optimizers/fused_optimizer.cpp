// Implements `FusedOptimizer` of <waypost/trainer/optimizers.hpp>, and the saving and loading of
// its state. The work of a step is in step.hpp.

#include <torch/serialize/archive.h>
#include <torch/utils.h>

#include "store/base/text.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/optimizers/step.hpp"

namespace waypost {
namespace {

using trainer::FusedState;

constexpr std::int64_t optimizer_file_version = 1;

struct NamedPart {
  const char* name;
  torch::Tensor FusedState::* tensor;
};

/// The names under which files store the parts of a `FusedState`. They never change.
constexpr std::array<NamedPart, 4> state_parts{
    {{"/first_moments", &FusedState::exp_avg},
     {"/second_moments", &FusedState::exp_avg_sq},
     {"/largest_second_moments", &FusedState::max_exp_avg_sq},
     {"/lower_halves", &FusedState::lower_halves}}};

std::vector<torch::Tensor> all_parameters(const torch::optim::Optimizer& optimizer) {
  std::vector<torch::Tensor> parameters;
  for (const torch::optim::OptimizerParamGroup& group : optimizer.param_groups())
    parameters.insert(parameters.end(), group.params().begin(), group.params().end());
  return parameters;
}

template <typename Options>
bool takes(const torch::optim::Optimizer& optimizer) {
  return dynamic_cast<const Options*>(&optimizer.defaults()) != nullptr;
}

/// Describes what a saved state is valid for: the algorithm, its switches and the groups' sizes.
torch::Tensor layout_of(const torch::optim::Optimizer& optimizer, const FusedOptions& fused) {
  std::vector<std::int64_t> layout;
  for (const bool flag :
       {takes<torch::optim::SGDOptions>(optimizer), takes<torch::optim::AdamWOptions>(optimizer),
        fused.maximize, fused.master_weights})
    layout.push_back(flag ? 1 : 0);
  for (const torch::optim::OptimizerParamGroup& group : optimizer.param_groups())
    layout.push_back(std::ssize(group.params()));
  return torch::tensor(layout, torch::kLong);
}

void require_norm_max(double norm_max) {
  trainer::require(norm_max >= 0, "norm_max must be positive, or 0 for no clipping");
}

[[noreturn]] void refuse_state() {
  throw Error(
      ErrorKind::invalid,
      "the optimizer's saved state is for other parameters, other groups or another optimizer");
}

}  // namespace

FusedOptimizer::FusedOptimizer(const std::vector<torch::optim::OptimizerParamGroup>& groups,
                               std::unique_ptr<torch::optim::OptimizerOptions> given_defaults,
                               const FusedOptions& fused)
    : Optimizer(groups, std::move(given_defaults)), step_(std::make_unique<Step>(fused)) {}

FusedOptimizer::FusedOptimizer(FusedOptimizer&&) noexcept = default;
FusedOptimizer& FusedOptimizer::operator=(FusedOptimizer&&) noexcept = default;
FusedOptimizer::~FusedOptimizer() = default;

torch::Tensor FusedOptimizer::step(LossClosure closure) {
  torch::Tensor loss;
  if (closure) {
    const torch::AutoGradMode with_gradients(true);
    loss = closure();
  }
  step_->gather(*this);
  step_->apply(1);
  step_->clear();
  return loss;
}

double FusedOptimizer::clip_and_step(double norm_max, double scale) {
  require_norm_max(norm_max);
  step_->gather(*this);
  const double norm = step_->clip_on_host(step_->sum_of_squares().item<double>(), norm_max, scale);
  step_->clear();
  return norm;
}

torch::Tensor FusedOptimizer::clip_and_step_async(
    double norm_max, double scale,
    const std::function<void(const torch::Tensor&)>& sum_over_ranks) {
  require_norm_max(norm_max);
  step_->gather(*this);
  const torch::Tensor squares = step_->sum_of_squares();
  if (sum_over_ranks) sum_over_ranks(squares);
  torch::Tensor norm =
      step_->can_clip_on(squares.device())
          ? step_->clip_on_device(squares, norm_max, scale)
          : torch::scalar_tensor(step_->clip_on_host(squares.item<double>(), norm_max, scale),
                                 torch::kDouble);
  step_->clear();
  return norm;
}

Tensors FusedOptimizer::state_tensors() const {
  Tensors tensors;
  std::vector<std::int64_t> steps;
  for (const torch::Tensor& parameter : all_parameters(*this)) {
    const std::string number = std::to_string(steps.size());
    const auto found = state_.find(parameter.unsafeGetTensorImpl());
    steps.push_back(0);
    if (found == state_.end()) continue;
    const auto& state = dynamic_cast<const FusedState&>(*found->second);
    steps.back() = state.steps;
    for (const auto& [name, part] : state_parts) {
      if ((state.*part).defined()) tensors[number + name] = state.*part;
    }
  }
  tensors["layout"] = layout_of(*this, step_->options());
  tensors["steps"] = torch::tensor(steps, torch::kLong);
  return tensors;
}

void FusedOptimizer::load_state_tensors(const Tensors& tensors) {
  const std::vector<torch::Tensor> parameters = all_parameters(*this);
  if (!tensors.contains("layout") ||
      !tensors.at("layout").cpu().equal(layout_of(*this, step_->options())) ||
      !tensors.contains("steps") || tensors.at("steps").numel() != std::ssize(parameters))
    refuse_state();
  const bool has_moments = !takes<torch::optim::SGDOptions>(*this);
  decltype(state_) loaded;
  std::int64_t number = 0;
  for (const torch::Tensor& parameter : parameters) {
    auto state = std::make_unique<FusedState>();
    for (const auto& [name, part] : state_parts) {
      const auto found = tensors.find(concat(number, name));
      if (found == tensors.end()) continue;
      if (found->second.sizes() != parameter.sizes()) refuse_state();
      (*state).*part = found->second.to(parameter.device()).clone(at::MemoryFormat::Contiguous);
    }
    state->steps = tensors.at("steps")[number++].item<std::int64_t>();
    if (has_moments && state->steps > 0 &&
        !(state->exp_avg.defined() && state->exp_avg_sq.defined()))
      refuse_state();
    loaded[parameter.unsafeGetTensorImpl()] = std::move(state);
  }
  state_ = std::move(loaded);
}

void FusedOptimizer::save(torch::serialize::OutputArchive& archive) const {
  archive.write("waypost_format", c10::IValue(optimizer_file_version));
  torch::serialize::OutputArchive state(archive.compilation_unit());
  for (const auto& [name, tensor] : state_tensors()) state.write(name, tensor, /*is_buffer=*/true);
  archive.write("state", state);
  for (std::size_t index = 0; index < param_groups_.size(); ++index) {
    torch::serialize::OutputArchive options(archive.compilation_unit());
    param_groups_[index].options().serialize(options);
    archive.write(concat("options", index), options);
  }
}

void FusedOptimizer::load(torch::serialize::InputArchive& archive) {
  c10::IValue version;
  if (!archive.try_read("waypost_format", version)) refuse_state();
  if (version.toInt() > optimizer_file_version)
    throw Error(ErrorKind::newer_format,
                "a newer Waypost saved this optimizer; upgrade to load it");
  torch::serialize::InputArchive state;
  archive.read("state", state);
  Tensors tensors;
  for (const std::string& name : state.keys()) state.read(name, tensors[name], /*is_buffer=*/true);
  load_state_tensors(tensors);
  for (std::size_t index = 0; index < param_groups_.size(); ++index) {
    torch::serialize::InputArchive options;
    archive.read(concat("options", index), options);
    param_groups_[index].options().serialize(options);
  }
}

}  // namespace waypost
