#include "trainer/learner.hpp"

#include <algorithm>
#include <mutex>
#include <span>

#include <ATen/autocast_mode.h>
#include <torch/torch.h>

#include "trainer/fused_adamw.hpp"
#include "trainer/gpt.hpp"

namespace waypost::trainer {
namespace {

using torch::optim::AdamWOptions;

class Autocast {
 public:
  explicit Autocast(bool is_enabled) {
    at::autocast::set_autocast_dtype(at::kCPU, at::kBFloat16);
    at::autocast::set_autocast_enabled(at::kCPU, is_enabled);
  }
  ~Autocast() {
    at::autocast::set_autocast_enabled(at::kCPU, false);
    at::autocast::clear_cache();  // It holds copies of weights that are about to change.
  }
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
};

std::shared_ptr<Gpt> seeded_model(const Config& config, std::int64_t alphabet_size) {
  torch::manual_seed(static_cast<std::uint64_t>(config.seed));
  return std::make_shared<Gpt>(config.model, alphabet_size);
}

/// The matrices, which decay, and then the rest.
std::vector<torch::optim::OptimizerParamGroup> parameter_groups(const Gpt& model) {
  std::vector<torch::Tensor> matrices;
  std::vector<torch::Tensor> others;
  for (const torch::Tensor& weights : model.parameters()) {
    (weights.dim() >= 2 ? matrices : others).push_back(weights);
  }
  return {matrices, others};
}

}  // namespace

struct Learner::State {
  State(const Config& given, std::int64_t alphabet_size)
      : config(given),
        model(seeded_model(given, alphabet_size)),
        optimizer(parameter_groups(*model)) {}

  [[nodiscard]] torch::Tensor as_rows(std::span<const std::int64_t> tokens) const {
    return torch::tensor(at::IntArrayRef(tokens.data(), tokens.size()))
        .view({-1, config.model.context});
  }

  [[nodiscard]] torch::Tensor loss_of(const torch::Tensor& inputs, const torch::Tensor& targets,
                                      at::Reduction::Reduction reduction) const {
    const Autocast autocast(config.precision == "bf16");
    const torch::Tensor logits = model->forward(inputs).flatten(0, 1).to(torch::kFloat);
    return torch::cross_entropy_loss(logits, targets.flatten(), /*weight=*/{}, reduction,
                                     no_target);
  }

  /// Set at every step, so that the config outranks the options that a checkpoint holds.
  void set_options(double learning_rate) {
    const OptimizerConfig& settings = config.optimizer;
    double weight_decay = settings.weight_decay;
    for (torch::optim::OptimizerParamGroup& group : optimizer.param_groups()) {
      dynamic_cast<AdamWOptions&>(group.options())
          .lr(learning_rate)
          .betas({settings.beta1, settings.beta2})
          .weight_decay(std::exchange(weight_decay, 0));
    }
  }

  Config config;
  std::shared_ptr<Gpt> model;
  FusedAdamW optimizer;
};

Learner::Learner(const Config& config, std::int64_t alphabet_size)
    : state_(std::make_unique<State>(config, alphabet_size)) {}

Learner::~Learner() = default;

Learner::Update Learner::train_on(const Batch& batch, double learning_rate) {
  state_->model->train();
  state_->optimizer.zero_grad();
  const torch::Tensor loss = state_->loss_of(state_->as_rows(batch.inputs),
                                             state_->as_rows(batch.targets), at::Reduction::Mean);
  loss.backward();
  state_->set_options(learning_rate);
  return {loss.item<double>(), state_->optimizer.clip_and_step(state_->config.optimizer.clip)};
}

double Learner::evaluate(const Batch& windows) {
  const torch::NoGradGuard no_gradients;
  state_->model->eval();
  const std::vector<torch::Tensor> inputs =
      state_->as_rows(windows.inputs).split(state_->config.batch_size);
  const std::vector<torch::Tensor> targets =
      state_->as_rows(windows.targets).split(state_->config.batch_size);
  double sum = 0;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    sum += state_->loss_of(inputs[index], targets[index], at::Reduction::Sum).item<double>();
  }
  return sum / static_cast<double>(std::ssize(windows.targets) -
                                   std::ranges::count(windows.targets, no_target));
}

std::int64_t Learner::parameter_count() const {
  std::int64_t count = 0;
  for (const torch::Tensor& weights : state_->model->parameters()) count += weights.numel();
  return count;
}

void Learner::save(const std::filesystem::path& folder) const {
  torch::save(state_->model, (folder / "model.pt").native());
  torch::save(state_->optimizer, (folder / "optimizer.pt").native());
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  torch::save(generator.get_state(), (folder / "random_state.pt").native());
}

void Learner::load(const std::filesystem::path& folder) {
  torch::load(state_->model, (folder / "model.pt").native());
  torch::load(state_->optimizer, (folder / "optimizer.pt").native());
  torch::Tensor random_state;
  torch::load(random_state, (folder / "random_state.pt").native());
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  generator.set_state(random_state);
}

}  // namespace waypost::trainer
