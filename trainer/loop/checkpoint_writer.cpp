#include "trainer/loop/checkpoint_writer.hpp"

#include <sched.h>

#include <algorithm>
#include <cmath>

#include <ATen/Parallel.h>
#include <torch/utils.h>
#include <waypost/trainer/safetensors.hpp>

#include "kernels/copy.hpp"
#include "store/base/files.hpp"
#include "store/base/limits.hpp"
#include "trainer/base/messages.hpp"

namespace waypost::trainer {
namespace {

using store::concat;

/// Copies many tensors in one dispatch, which a small tensor alone would not be worth.
class Copier {
 public:
  void add(const Tensors& tensors, Tensors& copies) {
    std::erase_if(copies, [&](const auto& copy) { return !tensors.contains(copy.first); });
    for (const auto& [name, tensor] : tensors) {
      torch::Tensor& copy = copies[name];
      if (!copy.defined() || copy.sizes() != tensor.sizes() || copy.dtype() != tensor.dtype())
        copy = torch::empty(tensor.sizes(), tensor.dtype());
      if (!tensor.is_cpu() || !tensor.is_contiguous()) {
        copy.copy_(tensor.detach());
        continue;
      }
      for (std::size_t offset = 0; offset < tensor.nbytes(); offset += piece_bytes) {
        pieces_.push_back({static_cast<char*>(copy.data_ptr()) + offset,
                           static_cast<const char*>(tensor.const_data_ptr()) + offset,
                           std::min(piece_bytes, tensor.nbytes() - offset), bytes_});
        bytes_ += static_cast<std::int64_t>(pieces_.back().bytes);
      }
    }
  }

  void copy() const {
    const auto copy_pieces_that_start_in = [this](std::int64_t first, std::int64_t end) {
      for (const Piece& piece : pieces_) {
        if (piece.start >= first && piece.start < end)
          kernels::copy_past_cache(piece.to, piece.from, piece.bytes);
      }
    };
    at::parallel_for(0, bytes_, piece_bytes, copy_pieces_that_start_in);
  }

 private:
  static constexpr std::size_t piece_bytes = 256 * store::kibibyte;

  struct Piece {
    char* to;
    const char* from;
    std::size_t bytes;
    /// The bytes of all pieces before it.
    std::int64_t start;
  };
  std::vector<Piece> pieces_;
  std::int64_t bytes_ = 0;
};

/// LibTorch's own test would start a second pool of threads beside the one that is training.
bool is_all_finite(const torch::Tensor& tensor) {
  if (tensor.scalar_type() != torch::kFloat || !tensor.is_cpu() || !tensor.is_contiguous())
    return tensor.isfinite().all().item<bool>();
  const auto* const values = tensor.const_data_ptr<float>();
  return std::all_of(values, values + tensor.numel(), [](float one) { return std::isfinite(one); });
}

/// A filesystem without modes, such as exFAT, refuses this and is no reason to lose a checkpoint.
void remove_permissions(std::filesystem::perms closed, const store::Path& path) {
  std::error_code has_no_modes;
  if (closed != std::filesystem::perms::none)
    std::filesystem::permissions(path, closed, std::filesystem::perm_options::remove, has_no_modes);
}

}  // namespace

CheckpointWriter::CheckpointWriter(Run& run, const SavedModel& model,
                                   const TrainingArguments& arguments)
    : run_(&run),
      model_(&model),
      arguments_(&arguments),
      thread_([this](const std::stop_token& stop) { work(stop); }) {}

void CheckpointWriter::copy(const TrainingState& state, const OptimizerState& optimizer,
                            std::optional<double> score) {
  Copier copier;
  copier.add(model_->weights, weights_);
  copier.add(optimizer.tensors, optimizer_.tensors);
  copier.copy();
  optimizer_.archive = optimizer.archive;
  copied_ = std::packaged_task<void()>([this, state, score] { write(state, score); });
}

void CheckpointWriter::start() {
  if (!copied_.valid()) return;
  writing_ = copied_.get_future();
  const std::scoped_lock lock(mutex_);
  task_ = std::move(copied_);
  has_task_.notify_one();
}

void CheckpointWriter::work(const std::stop_token& stop) {
  // It gets its fair share of the cores, but does not push training aside as it wakes.
  const sched_param no_priority{};
  sched_setscheduler(0, SCHED_BATCH, &no_priority);
  std::unique_lock lock(mutex_);
  while (has_task_.wait(lock, stop, [this] { return task_.valid(); })) {
    std::packaged_task<void()> task = std::move(task_);
    lock.unlock();
    task();
    lock.lock();
  }
}

bool CheckpointWriter::has_outcome() const {
  return writing_.valid() &&
         writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void CheckpointWriter::finish() {
  start();
  if (writing_.valid()) writing_.get();
}

void CheckpointWriter::write(const TrainingState& state, std::optional<double> score) const {
  require_finite(*model_, weights_, state.step);
  const auto save = [&](const store::Path& folder) {
    remove_permissions(model_->withheld_permissions, folder);
    save_safetensors(weights_, store::safe_join(folder, model_->weights_file));
    for (const auto& [name, bytes] : model_->files)
      store::write_synced(store::safe_join(folder, name), bytes);
    write_optimizer_state(optimizer_, folder);
    write_state(state, *arguments_, folder);
    for (const std::string& name : store::list_folder(folder))
      remove_permissions(model_->withheld_permissions, folder / name);
  };
  try {
    run_->checkpoint(state.step, save,
                     {.score = score, .higher_is_better = arguments_->eval.higher_is_better});
  } catch (const std::exception& error) {
    throw Error(ErrorKind::io,
                concat("the checkpoint at step ", state.step, " was not saved (",
                       as_error(error).what(), "); check the space in ", run_->store()));
  }
}

void require_finite(const SavedModel& model, const Tensors& weights, std::int64_t step) {
  for (const auto& [name, tensor] : weights) {
    if (!model.weights.at(name).requires_grad() || is_all_finite(tensor)) continue;
    throw Error(ErrorKind::invalid, concat("the weights ", name, " are not finite at step ", step,
                                           "; try a lower optimizer.learning_rate"));
  }
}

void require_same_tensors(const SavedModel& model, const store::Path& checkpoint) {
  const auto refuse = [](const std::string& difference) {
    throw Error(ErrorKind::invalid, concat("the experiment's checkpoint is of another model: ",
                                           difference, "; go back to that, or use another key"));
  };
  if (!store::is_present(checkpoint / model.weights_file))
    refuse("it has no " + model.weights_file);
  const SafetensorsFile file(checkpoint / model.weights_file);
  const std::vector<std::string> names = file.names();
  for (const std::string& name : names) {
    if (!model.weights.contains(name)) refuse("it has a tensor " + name);
  }
  for (const auto& [name, tensor] : model.weights) {
    if (!std::ranges::binary_search(names, name)) refuse("it has no tensor " + name);
    const std::vector<std::int64_t> shape = file.shape(name);
    if (tensor.sizes() != shape) refuse(c10::str(name, " has the shape ", c10::IntArrayRef(shape)));
  }
}

void load_weights(const SavedModel& model, const store::Path& checkpoint) {
  require_same_tensors(model, checkpoint);
  const SafetensorsFile file(checkpoint / model.weights_file);
  const torch::NoGradGuard no_gradients;
  for (const auto& [name, tensor] : model.weights) tensor.copy_(file.read(name));
}

}  // namespace waypost::trainer
