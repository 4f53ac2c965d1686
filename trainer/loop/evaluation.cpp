#include "trainer/loop/evaluation.hpp"

#include <array>
#include <cmath>

#include <torch/csrc/jit/serialization/pickle.h>
#include <torch/utils.h>

#include "trainer/base/device.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/base/padding.hpp"
#include "trainer/base/shuffle.hpp"
#include "trainer/loop/loader.hpp"

namespace waypost::trainer {
namespace {

/// The predictions and labels of this rank, with one tensor for each batch.
struct Rows {
  std::vector<torch::Tensor> predictions;
  std::vector<torch::Tensor> labels;
};

class EvaluationMode {
 public:
  explicit EvaluationMode(Model& model) : model_(&model), was_training_(model.is_training()) {
    model.eval();
  }
  ~EvaluationMode() { model_->train(was_training_); }
  EvaluationMode(const EvaluationMode&) = delete;
  EvaluationMode& operator=(const EvaluationMode&) = delete;

 private:
  Model* model_;
  bool was_training_;
  torch::NoGradGuard no_gradients_;
};

void keep_rows(const Tensors& batch, const Output& output, Rows& kept) {
  const torch::Tensor& rows = output.predictions;
  require(rows.defined(),
          "the model's Output has no predictions, which `predict` and a metrics function need");
  kept.predictions.push_back(rows.to(
      torch::kCPU, rows.scalar_type() == torch::kBFloat16 ? torch::kFloat : rows.scalar_type()));
  if (batch.contains("labels")) kept.labels.push_back(batch.at("labels"));
}

/// Returns false if a stop signal interrupted it. The ranks add up their losses after each round of
/// batches, so the sums have the same bits wherever the pass was interrupted and continued.
bool run_batches(Trainer& trainer, Dataset& data, const EvaluationRequest& request,
                 EvaluationSums& sums, Rows* rows) {
  const TrainingArguments& arguments = trainer.arguments();
  const World& world = trainer.world();
  Loader loader(data,
                {.batch_size = arguments.batch_size,
                 .rank = world.rank(),
                 .ranks = world.size(),
                 .seed = arguments.seed,
                 .sample = request.sample},
                {.offset = sums.examples}, trainer.device());
  const EvaluationMode mode(trainer.model());
  // The weights do not change, so their bf16 copies serve every batch.
  const Autocast autocast(arguments.precision, trainer.device());
  while (true) {
    std::optional<StepBatches> step;
    std::array<double, 3> round{};
    auto& [loss_sum, count, signals] = round;
    world.together([&] {
      step = loader.next();
      if (!step || step->batches.empty()) return;
      torch::manual_seed(seed_from({arguments.seed, sums.examples, world.rank()}));
      const Output output =
          trainer.prediction_step(to_device(step->batches.front(), trainer.device()));
      if (rows != nullptr) keep_rows(step->batches.front(), output, *rows);
      if (!output.loss_sum.defined()) return;
      loss_sum = output.loss_sum.item<double>();
      count = static_cast<double>(output.count);
    });
    if (!step) return true;
    signals = request.sums != nullptr && StopSignals::has_come() ? 1 : 0;
    world.sum(round);
    sums = {sums.examples + step->examples, sums.loss_sum + loss_sum, sums.count + count};
    // A sum that is not finite cannot be stored in a checkpoint, so such a pass runs to its end.
    if (signals > 0 && std::isfinite(sums.loss_sum)) return false;
    if (request.on_progress) request.on_progress(sums.examples);
  }
}

/// Collective. Returns the batches of all ranks, in the order in which the loader dealt them.
std::vector<torch::Tensor> gather_batches(std::vector<torch::Tensor> local, const World& world) {
  if (world.size() == 1) return local;
  // Pickling a view would include the whole tensor that it is a view of.
  for (torch::Tensor& one : local) one = one.clone();
  const std::vector<char> pickled = torch::jit::pickle_save(local);
  std::vector<std::vector<torch::Tensor>> by_rank;
  for (const std::string& bytes : world.gather({pickled.begin(), pickled.end()}))
    by_rank.push_back(
        torch::jit::pickle_load(std::vector(bytes.begin(), bytes.end())).toTensorVector());
  std::vector<torch::Tensor> all;
  for (std::size_t round = 0; round < by_rank.front().size(); ++round) {
    for (const std::vector<torch::Tensor>& batches : by_rank) {
      if (round < batches.size()) all.push_back(batches[round]);
    }
  }
  return all;
}

}  // namespace

std::optional<Predictions> evaluate_on(Trainer& trainer, Dataset& data,
                                       const EvaluationRequest& request) {
  const World& world = trainer.world();
  const MetricsFunction& compute = *request.metrics_function;
  const bool keeps_rows = request.wants_predictions || compute;
  // Running statistics differ from rank to rank, and a checkpoint has those of rank 0.
  copy_from_rank_0(trainer.model().buffers(), world, *request.collectives);
  EvaluationSums own;
  EvaluationSums& so_far = request.sums == nullptr || keeps_rows ? own : *request.sums;
  Rows rows;
  if (!run_batches(trainer, data, request, so_far, keeps_rows ? &rows : nullptr))
    return std::nullopt;
  const EvaluationSums sums = std::exchange(so_far, {});

  Predictions result;
  if (sums.count > 0) result.metrics["loss"] = sums.loss_sum / sums.count;
  if (!keeps_rows) return result;
  const std::vector<torch::Tensor> predictions = gather_batches(rows.predictions, world);
  const std::vector<torch::Tensor> labels = gather_batches(rows.labels, world);
  world.together([&] {
    result.predictions = join_padded(predictions, no_label);
    if (!labels.empty()) result.labels = join_padded(labels, no_label);
    if (!compute || (labels.empty() && request.wants_predictions)) return;
    for (const auto& [name, value] : compute(result)) result.metrics[name] = value;
  });
  // The ranks must take the same decisions, even if the user's function gives each another result.
  result.metrics = decode_metrics(world.broadcast(encode_metrics(result.metrics)));
  return result;
}

std::optional<double> loss_on(Trainer& trainer, const std::vector<Tensors>& batches,
                              StepFunction function) {
  std::array<double, 2> sums{};
  auto& [loss_sum, count] = sums;
  try {
    const EvaluationMode mode(trainer.model());
    // A training step may take derivatives of its own.
    const torch::AutoGradMode gradients(function == StepFunction::training);
    const Autocast autocast(trainer.arguments().precision, trainer.device());
    for (const Tensors& batch : batches) {
      const Tensors moved = to_device(batch, trainer.device());
      const Output output = function == StepFunction::training ? trainer.training_step(moved)
                                                               : trainer.prediction_step(moved);
      if (!output.loss_sum.defined() || output.count <= 0) continue;
      loss_sum += output.loss_sum.item<double>();
      count += static_cast<double>(output.count);
    }
  } catch (...) {
    sums = {};
  }
  trainer.world().sum(sums);
  return count > 0 ? std::optional(loss_sum / count) : std::nullopt;
}

}  // namespace waypost::trainer
