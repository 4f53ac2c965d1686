// The loop logs and saves between a step's callbacks and the next forward pass. So each is measured
// where it happens, as what it adds to that gap, in steps that alternate with plain ones.

#include <fstream>
#include <thread>

#include <fmt/format.h>
#include <waypost/trainer/optimizers.hpp>

#include "store/base/text.hpp"
#include "tools/bench/trainer/measurements.hpp"
#include "trainer/base/heap.hpp"
#include "trainer/program/recipe.hpp"

namespace waypost::bench {
namespace {

class TimedTrainer : public Trainer {
 public:
  using Trainer::Trainer;

  Output training_step(const Tensors& batch) override {
    starts.push_back(seconds_now());
    return Trainer::training_step(batch);
  }

  OptimizerAndScheduler create_optimizer_and_scheduler(std::int64_t steps) override {
    OptimizerAndScheduler made = Trainer::create_optimizer_and_scheduler(steps);
    optimizer = std::dynamic_pointer_cast<FusedOptimizer>(made.optimizer);
    return made;
  }

  /// Returns the median gap after the steps whose number leaves `remainder` when divided by
  /// `period`. The first such step is a warm-up, and is left out.
  [[nodiscard]] double gap(std::size_t period, std::size_t remainder) const {
    std::vector<double> gaps;
    for (std::size_t step = period + remainder; step < starts.size(); step += period)
      gaps.push_back(starts[step] - ends[step - 1]);
    return median_of(gaps);
  }

  std::vector<double> starts;
  std::vector<double> ends;
  std::shared_ptr<FusedOptimizer> optimizer;
};

class AtStepEnd : public Callback {
 public:
  explicit AtStepEnd(std::function<void(TrainingControl&)> call) : call_(std::move(call)) {}
  void on_step_end(TrainingControl& control, const Metrics& /*metrics*/) override {
    call_(control);
  }

 private:
  std::function<void(TrainingControl&)> call_;
};

using StepWork = std::function<void(TimedTrainer&, TrainingControl&)>;

std::unique_ptr<TimedTrainer> train_char_lm(const Path& folder, std::vector<std::string> settings,
                                            const StepWork& work) {
  std::ofstream text(folder / "text");
  for (int number = 0; number < 20'000; ++number)
    text << static_cast<char>('0' + (number * number % 131 / 2));
  text.close();
  std::ofstream(folder / "recipe") << "recipe: char_lm";
  settings.insert(settings.end(),
                  {"data.path=" + (folder / "text").native(), "checkpoint.every=0"});
  trainer::Config config = trainer::load_config(folder / "recipe", settings);
  config.arguments.tracking = {.online = false, .store = folder, .quiet = true};
  const trainer::RecipeOutputs outputs = trainer::prepare_char_lm({&config, World()});
  auto timed = std::make_unique<TimedTrainer>(outputs.model, config.arguments);
  timed->add_callback(
      std::make_shared<AtStepEnd>([&work, trainer = timed.get()](TrainingControl& control) {
        work(*trainer, control);
        trainer->ends.push_back(seconds_now());
      }));
  timed->train(*outputs.training);
  return timed;
}

void measure_logging(const Path& folder) {
  const auto timed =
      train_char_lm(folder, {"steps=400", "log_every=2"}, [](auto&&... /*unused*/) {});
  std::vector<double> steps;
  for (std::size_t step = 1; step < timed->starts.size(); ++step)
    steps.push_back(timed->starts[step] - timed->starts[step - 1]);
  const double logging = timed->gap(2, 0) - timed->gap(2, 1);
  fmt::print("logging a step of char_lm: {:.0f} us of {:.1f} ms, or {:.2f}%\n", logging * 1e6,
             median_of(steps) * 1e3, 100 * logging / median_of(steps));
}

/// Of every four steps, one saves, one waits for that to be written, and two make plain copies.
void measure_stall(const Path& folder, std::vector<std::string> settings,
                   std::chrono::milliseconds writing_time) {
  std::vector<torch::Tensor> copies;
  std::vector<double> into_new;
  std::vector<double> into_used;
  std::uint64_t bytes = 0;
  const auto work = [&](TimedTrainer& timed, TrainingControl& control) {
    control.should_save = control.step % 4 == 0;
    if (control.step % 4 == 1) std::this_thread::sleep_for(writing_time);
    if (control.step % 4 < 2) return;
    std::vector<torch::Tensor> tensors;
    for (const Tensors& part : {timed.model().saved().weights, timed.optimizer->state_tensors()}) {
      for (const auto& [name, tensor] : part) tensors.push_back(tensor.detach());
    }
    const bool clones = control.step % 4 == 2;
    if (clones) copies.clear();
    bytes = 0;
    const double start = seconds_now();
    for (std::size_t index = 0; index < tensors.size(); ++index) {
      bytes += (clones ? copies.emplace_back(tensors[index].clone())
                       : copies[index].copy_(tensors[index]))
                   .nbytes();
    }
    (clones ? into_new : into_used).push_back(seconds_now() - start);
  };
  settings.emplace_back("log_every=1000");
  const auto timed = train_char_lm(folder, settings, work);
  const double stall = timed->gap(4, 0) - timed->gap(4, 3);
  fmt::print(
      "a checkpoint of {}: stalls {:.2f} ms, {:.2f}x the time of clone() and {:.2f}x that of "
      "copy_() into memory that is in use\n",
      store::format_bytes(bytes), stall * 1e3, stall / median_of(into_new),
      stall / median_of(into_used));
}

}  // namespace

void measure_loop(const Path& folder) {
  using namespace std::chrono_literals;
  trainer::keep_freed_memory();
  measure_logging(folder);
  measure_stall(folder, {"steps=121"}, 100ms);
  measure_stall(folder, {"steps=25", "model.width=768", "model.layers=6", "batch_size=1"}, 3s);
}

}  // namespace waypost::bench
