#include "trainer/evaluation.hpp"

#include <array>

#include <torch/csrc/jit/serialization/pickle.h>
#include <torch/utils.h>

#include "trainer/device.hpp"
#include "trainer/loader.hpp"
#include "trainer/order.hpp"
#include "trainer/padding.hpp"

namespace waypost::trainer {
namespace {

/// What this rank's batches gave.
struct Share {
  double loss_sum = 0;
  double count = 0;
  bool was_stopped = false;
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

void keep_rows(const Tensors& batch, const Output& output, Share& share) {
  const torch::Tensor& rows = output.predictions;
  if (!rows.defined()) {
    throw Error(ErrorKind::invalid,
                "the model's Output has no predictions, which `predict` and a "
                "metrics function need");
  }
  share.predictions.push_back(rows.to(
      torch::kCPU, rows.scalar_type() == torch::kBFloat16 ? torch::kFloat : rows.scalar_type()));
  if (batch.contains("labels")) share.labels.push_back(batch.at("labels"));
}

Share evaluate_share(Trainer& trainer, Dataset& data, std::int64_t sample, bool keeps_rows,
                     bool stops_at_signal) {
  const TrainingArguments& arguments = trainer.arguments();
  Loader loader(data,
                {.batch_size = arguments.batch_size,
                 .rank = trainer.world().rank(),
                 .ranks = trainer.world().size(),
                 .seed = arguments.seed,
                 .sample = sample},
                {});
  const EvaluationMode mode(trainer.model());
  // The weights do not change, so their bf16 copies serve every batch.
  const Autocast autocast(arguments.precision, trainer.device());
  torch::manual_seed(seed_from({arguments.seed, trainer.world().rank()}));
  Share share;
  while (const std::optional<Load> load = loader.next()) {
    share.was_stopped = stops_at_signal && StopSignals::has_come();
    if (share.was_stopped || load->batches.empty()) break;
    const Tensors& batch = load->batches.front();
    const Output output = trainer.prediction_step(to_device(batch, trainer.device()));
    if (output.loss_sum.defined()) {
      share.loss_sum += output.loss_sum.item<double>();
      share.count += static_cast<double>(output.count);
    }
    if (keeps_rows) keep_rows(batch, output, share);
  }
  return share;
}

/// The batches of all ranks, in the turn in which they were dealt.
std::vector<torch::Tensor> gather_batches(std::vector<torch::Tensor> mine, const World& world) {
  if (world.size() == 1) return mine;
  // A view would be pickled with all that it is a view of.
  for (torch::Tensor& one : mine) one = one.clone();
  const std::vector<char> pickled = torch::jit::pickle_save(mine);
  std::vector<std::vector<torch::Tensor>> shares;
  for (const std::string& bytes : world.gather({pickled.begin(), pickled.end()}))
    shares.push_back(
        torch::jit::pickle_load(std::vector(bytes.begin(), bytes.end())).toTensorVector());
  std::vector<torch::Tensor> all;
  for (std::size_t turn = 0; turn < shares.front().size(); ++turn) {
    for (const std::vector<torch::Tensor>& share : shares) {
      if (turn < share.size()) all.push_back(share[turn]);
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
  copy_from_rank_0(trainer.model().buffers(), world);
  Share share;
  world.together([&] {
    share = evaluate_share(trainer, data, request.sample, keeps_rows, request.stops_at_signal);
  });
  std::array sums{share.loss_sum, share.count, share.was_stopped ? 1.0 : 0.0};
  world.sum(sums);
  const auto [loss_sum, count, ranks_stopped] = sums;
  if (ranks_stopped > 0) return std::nullopt;

  Predictions result;
  if (count > 0) result.metrics["loss"] = loss_sum / count;
  if (!keeps_rows) return result;
  const std::vector<torch::Tensor> predictions = gather_batches(share.predictions, world);
  const std::vector<torch::Tensor> labels = gather_batches(share.labels, world);
  world.together([&] {
    result.predictions = join_padded(predictions, no_label);
    if (!labels.empty()) result.labels = join_padded(labels, no_label);
    if (!compute || (labels.empty() && request.wants_predictions)) return;
    for (const auto& [name, value] : compute(result)) result.metrics[name] = value;
  });
  // The ranks must decide alike, even if the function is not exact.
  for (auto& [name, value] : result.metrics)
    world.broadcast(std::span(reinterpret_cast<char*>(&value), sizeof value));
  return result;
}

}  // namespace waypost::trainer
