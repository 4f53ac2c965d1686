// Finds the steps at which the loop waits for a GPU, whatever call it waits in. Each step starts by
// queueing long work. If that is still running when the next step starts, nothing has waited.

#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <fmt/format.h>

#include "tools/bench/trainer/measurements.hpp"
#include "trainer/program/recipe.hpp"
#include "trainer/program/speed_logger.hpp"

namespace waypost::bench {
namespace {

class DelayedTrainer : public Trainer {
 public:
  using Trainer::Trainer;

  Output training_step(const Tensors& batch) override {
    if (batches_ % arguments().accumulation == 0) start_step(batches_ / arguments().accumulation);
    ++batches_;
    return Trainer::training_step(batch);
  }

  std::vector<std::int64_t> waited;

 private:
  void start_step(std::int64_t previous) {
    // An event that was never recorded is complete, as all work on a CPU is.
    if (previous > 0 && delay_.query()) waited.push_back(previous);
    if (device().is_cpu()) return;
    delay_.synchronize();
    // Autocast leaves `mm_out` in fp32, so this should take an H100 a third of a second.
    const torch::Tensor factor = torch::zeros({8192, 8192}, device());
    torch::Tensor product = torch::empty_like(factor);
    for (int round = 0; round < 16; ++round) torch::mm_out(product, factor, factor);
    delay_.record(c10::impl::VirtualGuardImpl(device().type()).getStream(device()));
  }

  std::int64_t batches_ = 0;
  c10::Event delay_{device().type()};
};

}  // namespace

void find_waits(const Path& folder, const Path& recipe, const std::vector<std::string>& settings) {
  trainer::Config config = trainer::load_config(recipe, settings);
  // The steps are counted by their batches, so each must have as many.
  config.arguments.drop_last = true;
  config.arguments.tracking = {.online = false, .store = folder, .quiet = true};
  const trainer::RecipeOutputs outputs = trainer::prepare_finetune({&config, World()});
  DelayedTrainer delayed(outputs.model, config.arguments);
  delayed.add_callback(std::make_shared<trainer::SpeedLogger>(outputs.model, delayed));
  delayed.train(*outputs.training);
  fmt::print("{}\n", store::dump(delayed.waited));
}

}  // namespace waypost::bench
