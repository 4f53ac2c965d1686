// The grid of optimizers. In each cell the contenders take turns, on tensors of their own.

#include <fmt/format.h>
#include <torch/cuda.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/utils.h>
#include <waypost/trainer/optimizers.hpp>

#include "store/base/json.hpp"
#include "tools/bench/trainer/measurements.hpp"

namespace waypost::bench {
namespace {

namespace optim = torch::optim;
using TensorList = std::vector<torch::Tensor>;
using Work = std::function<void()>;

struct Cell {
  std::string variant;
  torch::Dtype type;
  std::int64_t tensors;
  std::int64_t size;
  torch::Device device = torch::kCPU;

  [[nodiscard]] torch::TensorOptions options() const { return torch::dtype(type).device(device); }

  [[nodiscard]] const char* type_name() const { return type == torch::kFloat ? "fp32" : "bf16"; }
  [[nodiscard]] double bytes() const {
    return static_cast<double>(tensors * size) * static_cast<double>(c10::elementSize(type));
  }

  [[nodiscard]] TensorList zeros() const {
    TensorList made;
    for (std::int64_t index = 0; index < tensors; ++index)
      made.push_back(torch::zeros({size}, options()));
    return made;
  }

  [[nodiscard]] TensorList weights() const {
    const torch::Tensor noise = torch::randn({size}).to(options());
    TensorList made = zeros();
    for (torch::Tensor& one : made)
      one.copy_(noise).requires_grad_().mutable_grad() = noise.flip(0);
    return made;
  }
};

/// Returns each contender's median time. Short work is repeated within its turn. A GPU is waited
/// for after bursts of doubling length, so that the waits are little of the time.
std::vector<double> race(const std::vector<Work>& contenders, bool is_on_gpu = false) {
  constexpr double turn_seconds = 0.01;
  std::vector<std::vector<double>> times(contenders.size());
  for (int round = 0; round < 8; ++round) {
    for (std::size_t index = 0; index < contenders.size(); ++index) {
      const double start = seconds_now();
      int repeats = 0;
      while (repeats == 0 || seconds_now() - start < turn_seconds) {
        for (const int end = is_on_gpu ? (2 * repeats) + 8 : repeats + 1; repeats < end; ++repeats)
          contenders[index]();
        if (is_on_gpu) torch::cuda::synchronize();
      }
      if (round > 0) times[index].push_back((seconds_now() - start) / repeats);
    }
  }
  std::vector<double> medians;
  std::ranges::transform(times, std::back_inserter(medians), median_of);
  return medians;
}

template <typename Optimizer, typename Options>
Work stepping(const Cell& cell, const Options& options) {
  return [optimizer = std::make_shared<Optimizer>(cell.weights(), options)] { optimizer->step(); };
}

/// Returns a call of LibTorch's bare fused op, with its lists made beforehand.
Work fused_op(const Cell& cell, bool clips) {
  const TensorList weights = cell.weights();
  TensorList gradients;
  for (const torch::Tensor& one : weights) gradients.push_back(one.grad());
  const bool is_sgd = cell.variant == "SGD";
  const bool is_amsgrad = cell.variant.ends_with("AMSGrad");
  const auto operation = cell.variant.starts_with("AdamW") ? at::_ops::_fused_adamw_::call
                                                           : at::_ops::_fused_adam_::call;
  return [=, exp_avgs = cell.zeros(), exp_avg_sqs = is_sgd ? TensorList() : cell.zeros(),
          max_exp_avg_sqs = is_amsgrad ? cell.zeros() : TensorList(),
          steps = TensorList(weights.size(), torch::full({}, 10.0F, cell.device))] {
    const torch::NoGradGuard no_gradients;
    if (clips) torch::nn::utils::clip_grad_norm_(weights, 1);
    if (is_sgd) {
      at::_fused_sgd_(weights, gradients, exp_avgs, 0.01, 0.9, 1e-6, 0, false, false, false);
    } else {
      operation(weights, gradients, exp_avgs, exp_avg_sqs, max_exp_avg_sqs, steps, 1e-6, 0.9, 0.999,
                0.01, 1e-8, is_amsgrad, false, {}, {});
    }
  };
}

/// Returns a step of Waypost's optimizer, and one of LibTorch's unfused optimizer.
std::vector<Work> optimizers_for(const Cell& cell) {
  const bool is_amsgrad = cell.variant.ends_with("AMSGrad");
  if (cell.variant == "SGD") {
    const auto options = optim::SGDOptions(1e-6).momentum(0.9).weight_decay(0.01);
    return {stepping<FusedSGD>(cell, options), stepping<optim::SGD>(cell, options)};
  }
  if (cell.variant.starts_with("AdamW")) {
    const auto options = optim::AdamWOptions(1e-6).amsgrad(is_amsgrad);
    return {stepping<FusedAdamW>(cell, options), stepping<optim::AdamW>(cell, options)};
  }
  const auto options = optim::AdamOptions(1e-6).weight_decay(0.01).amsgrad(is_amsgrad);
  return {stepping<FusedAdam>(cell, options), stepping<optim::Adam>(cell, options)};
}

/// `add_` reads two buffers and writes one back, which is an optimizer's kind of traffic.
Work adding(const Cell& cell) {
  const torch::Tensor sum =
      torch::zeros({cell.tensors * cell.size}, cell.options()).view(torch::kInt32);
  return [sum, term = torch::ones_like(sum)] { sum.add_(term); };
}

/// Returns how many times as fast as the fused op ours is.
double measure_cell(const Cell& cell) {
  std::vector<Work> contenders = optimizers_for(cell);
  contenders.insert(contenders.end(), {fused_op(cell, false), adding(cell)});
  const std::vector<double> times = race(contenders);
  const int moments =
      cell.variant == "SGD" ? 1 : 2 + static_cast<int>(cell.variant.ends_with("AMSGrad"));
  const double gigabytes = cell.bytes() / 1e9;
  fmt::print("| {:13} | {} | {:3} x {:7} | {:9.1f} | {:5.1f}x | {:5.2f}x | {:5.0f} | {:5.0f} |\n",
             cell.variant, cell.type_name(), cell.tensors, cell.size, times[0] * 1e6,
             times[1] / times[0], times[2] / times[0], (3 + (2 * moments)) * gigabytes / times[0],
             3 * gigabytes / times[3]);
  std::fflush(stdout);
  return times[2] / times[0];
}

}  // namespace

void measure_adamw(const std::string& device) {
  const bool is_on_gpu = device != "cpu";
  for (const torch::Dtype type : {torch::kFloat, torch::kBFloat16}) {
    for (const std::int64_t tensors : {10, 50, 100}) {
      for (const std::int64_t size : {1024, 65'536, 1'048'576}) {
        if (!is_on_gpu && tensors > 10) continue;
        const Cell cell{"AdamW", type, is_on_gpu ? tensors : 2, size, torch::Device(device)};
        const std::vector<double> times =
            race({stepping<FusedAdamW>(cell, optim::AdamWOptions(1e-6)), fused_op(cell, false),
                  adding(cell)},
                 is_on_gpu);
        fmt::print("{}\n", store::dump({{"type", cell.type_name()},
                                        {"tensors", cell.tensors},
                                        {"size", size},
                                        {"bytes", cell.bytes()},
                                        {"ours", times[0]},
                                        {"fused", times[1]},
                                        {"add", times[2]}}));
      }
    }
  }
}

void measure_optimizers(bool is_whole_grid) {
  fmt::print(
      "| Variant | Type | Tensors | Ours, us | Against unfused | Against the fused op | Our GB/s | "
      "add_'s GB/s |\n");
  double lowest = INFINITY;
  for (const std::string variant : {"AdamW", "AdamW AMSGrad", "Adam", "Adam AMSGrad", "SGD"}) {
    for (const torch::Dtype type : {torch::kFloat, torch::kBFloat16}) {
      for (const std::int64_t tensors : {10, 50, 100}) {
        for (const std::int64_t size : {1024, 65'536, 1'048'576}) {
          if (is_whole_grid || (variant == "AdamW" && tensors == 100))
            lowest = std::min(lowest, measure_cell({variant, type, tensors, size}));
        }
      }
    }
  }
  fmt::print("the worst cell against the fused op: {:.2f}x\n", lowest);
  const Cell cell{"AdamW", torch::kFloat, 100, 1'048'576};
  FusedAdamW ours(cell.weights(), optim::AdamWOptions(1e-6));
  const std::vector<double> times = race({[&] { ours.clip_and_step(1); }, fused_op(cell, true)});
  fmt::print("clip and step, 100 x 1M: {:.1f} ms, {:.2f}x clip_grad_norm_ and the fused op\n",
             times[0] * 1e3, times[1] / times[0]);
}

}  // namespace waypost::bench
