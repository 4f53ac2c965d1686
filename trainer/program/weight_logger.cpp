#include "trainer/program/weight_logger.hpp"

#include <cmath>

#include <torch/utils.h>
#include <waypost/rich_data.hpp>

#include "agent/rich_formats.hpp"
#include "store/base/text.hpp"

namespace waypost::trainer {
namespace {

struct TensorSummary {
  std::string name;
  double norm;
  /// Some of the elements, as doubles on the CPU.
  torch::Tensor sample;
};

TensorSummary summarize_tensor(const std::string& name, const torch::Tensor& tensor) {
  const torch::Tensor flat = tensor.reshape({-1});
  const std::int64_t size = flat.numel();
  // A sum of very many squares in single precision loses digits, so the parts are added as doubles.
  std::vector<torch::Tensor> norms;
  for (const torch::Tensor& part : flat.split(std::int64_t{1} << 20U))
    norms.push_back(part.to(torch::kFloat).norm());
  return {name, torch::stack(norms).cpu().to(torch::kDouble).norm().item<double>(),
          flat.slice(0, 0, size, agent::sampling_stride(size)).cpu().to(torch::kDouble)};
}

void log_summary(const TrainingControl& control, std::string_view kind,
                 const TensorSummary& summary, double scale) {
  control.run->log({{concat(kind, "_norm/", summary.name), summary.norm * scale}}, control.step);
  const torch::Tensor values = (summary.sample * scale).contiguous();
  log_histogram(*control.run,
                {values.const_data_ptr<double>(), static_cast<std::size_t>(values.numel())},
                concat(kind, "s/", summary.name), control.step);
}

}  // namespace

void WeightLogger::on_step_end(TrainingControl& control, const Metrics& metrics) {
  if (control.step % every_ != 0 && control.step != control.steps) return;
  const torch::NoGradGuard no_gradients;
  std::vector<TensorSummary> gradients;
  double squares = 0;
  for (const auto& parameter : model_->named_parameters()) {
    const torch::Tensor& weights = parameter.value();
    if (!weights.requires_grad()) continue;
    // The model registers its parameters with slashes in place of dots.
    std::string name = parameter.key();
    std::ranges::replace(name, '/', '.');
    log_summary(control, "weight", summarize_tensor(name, weights), 1);
    if (!weights.grad().defined()) continue;
    gradients.push_back(summarize_tensor(name, weights.grad()));
    squares += std::pow(gradients.back().norm, 2);
  }
  // The tensors hold the gradient of the loss's sum, and the step's norm is that of its mean.
  const double scale = squares > 0 ? metrics.at("gradient_norm") / std::sqrt(squares) : 1;
  for (const TensorSummary& gradient : gradients) log_summary(control, "gradient", gradient, scale);
}

}  // namespace waypost::trainer
