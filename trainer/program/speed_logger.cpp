#include "trainer/program/speed_logger.hpp"

#include <array>

#include <torch/utils.h>

#include "trainer/base/device.hpp"

namespace waypost::trainer {

double SpeedLogger::measure_peak() const {
  const torch::Device device = trainer_->device();
  const std::int64_t depth = device.is_cpu() ? 512 : 8192;
  const std::int64_t rows = device.is_cpu() ? 512 * std::int64_t{torch::get_num_threads()} : 8192;
  const std::int64_t columns = device.is_cpu() ? 256 : 8192;
  const torch::NoGradGuard no_gradients;
  const Autocast autocast(trainer_->arguments().precision, device);
  // On a GPU, casting the factors would be much of the time.
  const bool is_narrow = !device.is_cpu() && trainer_->arguments().precision == Precision::bf16;
  const auto options = torch::device(device).dtype(is_narrow ? torch::kBFloat16 : torch::kFloat);
  const torch::Tensor input = torch::full({rows, depth}, 0.5, options);
  const Projection layer{"", torch::full({columns, depth}, 0.5, options)};
  auto fastest = std::chrono::duration<double>::max();
  for (int round = 0; round < 12; ++round) {
    const Clock::time_point start = Clock::now();
    // Reading a number waits for a GPU.
    std::ignore = model_->operations().project(input, {&layer}, false)[0][0].item<float>();
    fastest = std::min<std::chrono::duration<double>>(fastest, Clock::now() - start);
  }
  return 2 * static_cast<double>(rows * depth * columns) / fastest.count();
}

void SpeedLogger::on_train_begin(TrainingControl& /*control*/) {
  step_start_ = next_measurement_ = Clock::now();
}

void SpeedLogger::on_step_end(TrainingControl& control, const Metrics& /*metrics*/) {
  const Clock::time_point now = Clock::now();
  elapsed_ += now - std::exchange(step_start_, now);
  const std::int64_t every = trainer_->arguments().log_every;
  if (control.step != control.steps && (every == 0 || control.step % every != 0)) return;
  const Work work = model_->take_work();
  const double seconds = std::exchange(elapsed_, {}).count();
  // Other programs can slow any one measurement down, so the peak is the best rate seen so far.
  if (now >= next_measurement_) {
    peak_ = std::max(peak_, measure_peak());
    step_start_ = Clock::now();
    next_measurement_ = step_start_ + (500 * (step_start_ - now));
  }
  peak_ = std::max(peak_, work.operations / seconds);
  std::array sums{work.tokens, work.operations, peak_};
  trainer_->world().sum(sums);
  const auto [tokens, operations, peak] = sums;
  if (trainer_->world().rank() != 0) return;
  control.run->log({{"speed/tokens_per_second", tokens / seconds},
                    {"speed/share_of_peak", operations / seconds / peak}},
                   control.step);
}

void SpeedLogger::on_evaluate(TrainingControl& /*control*/, const Metrics& /*metrics*/) {
  step_start_ = Clock::now();
}

}  // namespace waypost::trainer
