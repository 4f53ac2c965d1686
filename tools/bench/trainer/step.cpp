// Our side of tools/bench/step.py: the real loop, on random weights and tokens.

#include <unistd.h>

#include <fmt/format.h>
#include <waypost/trainer.hpp>

#include "tools/bench/trainer/measurements.hpp"
#include "trainer/base/heap.hpp"
#include "trainer/models/language_model.hpp"

namespace waypost::bench {
namespace {

struct StepClock : Callback {
  void on_step_end(TrainingControl& /*control*/, const Metrics& /*metrics*/) override {
    ends.push_back(seconds_now());
    heap_ends.push_back(sbrk(0));
  }

  std::vector<double> ends;
  std::vector<const void*> heap_ends;
};

}  // namespace

void measure_step(const std::filesystem::path& folder, const std::string& json) {
  const Json given = store::parse_json(json);
  const bool optimizes = given.at("optimize");
  if (optimizes) trainer::keep_freed_memory();
  const trainer::ModelConfig config = trainer::parse_model_config(given);
  const auto model = std::make_shared<trainer::LanguageModel>(
      config, [&](const std::string& name, const std::vector<std::int64_t>& shape) {
        if (name.ends_with(".bias"))
          return given.at("bias") ? torch::zeros(shape) : torch::Tensor();
        return shape.size() == 1 ? torch::ones(shape) : torch::randn(shape) * 0.02;
      });
  model->set_optimized(optimizes);
  const std::int64_t rows = given.at("batch_size");
  const std::int64_t length = given.at("length");
  const std::int64_t steps = given.at("steps");
  const std::int64_t warm_steps = given.at("warm_steps");
  const auto tokens = [&] {
    return torch::randint(config.vocab_size, {rows * steps, length}, torch::kLong);
  };
  TensorDataset data({{"input_ids", tokens()}, {"labels", tokens()}});
  Trainer trainer(model, {.steps = warm_steps + steps,
                          .batch_size = rows,
                          .precision = given.at("bf16") ? Precision::bf16 : Precision::fp32,
                          .device = "cpu",
                          .optimize = optimizes,
                          .log_every = 1,
                          .optimizer = {.learning_rate = 1e-5, .weight_decay = 0.1},
                          .tracking = {.online = false,
                                       .store = folder,
                                       .on_message = [](std::string_view /*line*/) {}}});
  const auto clock = std::make_shared<StepClock>();
  trainer.add_callback(clock);
  trainer.train(data);
  std::vector<double> times;
  int heap_growths = 0;
  for (auto step = static_cast<std::size_t>(warm_steps); step < clock->ends.size(); ++step) {
    times.push_back(clock->ends[step] - clock->ends[step - 1]);
    if (clock->heap_ends[step] > clock->heap_ends[step - 1]) ++heap_growths;
  }
  const double start = seconds_now();
  trainer.evaluate(data);
  fmt::print("{}\n",
             store::dump({{"step", median_of(times)},
                          {"evaluation", (seconds_now() - start) / static_cast<double>(steps)},
                          {"allocations", heap_growths}}));
}

}  // namespace waypost::bench
