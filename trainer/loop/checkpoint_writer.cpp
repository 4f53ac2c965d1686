#include "trainer/loop/checkpoint_writer.hpp"

#include <sched.h>

#include <algorithm>
#include <cmath>

#include <torch/utils.h>
#include <waypost/trainer/safetensors.hpp>

#include "store/base/check.hpp"
#include "store/base/files.hpp"
#include "trainer/base/messages.hpp"

namespace waypost::trainer {
namespace {

/// Makes `copies` equal to `tensors`, on the CPU. It reuses their memory, since new pages would
/// cost more than the copy itself.
void copy_into(Tensors& copies, const Tensors& tensors) {
  std::erase_if(copies, [&](const auto& copy) { return !tensors.contains(copy.first); });
  for (const auto& [name, tensor] : tensors) {
    torch::Tensor& copy = copies[name];
    if (!copy.defined() || copy.sizes() != tensor.sizes() || copy.dtype() != tensor.dtype())
      copy = torch::empty(tensor.sizes(), tensor.dtype());
    copy.copy_(tensor.detach());
  }
}

/// Scans fp32 on the calling thread. On the writer's thread, LibTorch's `isfinite` would start a
/// second pool of threads beside the one that is training.
bool is_all_finite(const torch::Tensor& tensor) {
  if (tensor.scalar_type() != torch::kFloat || !tensor.is_cpu() || !tensor.is_contiguous())
    return tensor.isfinite().all().item<bool>();
  const auto* const values = tensor.const_data_ptr<float>();
  return std::all_of(values, values + tensor.numel(), [](float one) { return std::isfinite(one); });
}

/// A filesystem without modes, such as exFAT, refuses this and is no reason to lose a checkpoint.
void remove_permissions(std::filesystem::perms closed, const Path& path) {
  std::error_code has_no_modes;
  if (closed != std::filesystem::perms::none)
    std::filesystem::permissions(path, closed, std::filesystem::perm_options::remove, has_no_modes);
}

}  // namespace

CheckpointWriter::CheckpointWriter(Run& run, const SavedModel& model,
                                   const TrainingArguments& arguments)
    : run_(&run), model_(&model), arguments_(&arguments), thread_([this] { work(); }) {}

void CheckpointWriter::copy(const TrainingState& state, const OptimizerState& optimizer,
                            std::optional<double> score) {
  WAYPOST_CHECK(!writing_.valid());
  copy_into(weights_, model_->weights);
  copy_into(optimizer_.tensors, optimizer.tensors);
  optimizer_.archive = optimizer.archive;
  copied_ = std::packaged_task<void()>([this, state, score] { write(state, score); });
}

void CheckpointWriter::start() {
  if (!copied_.valid()) return;
  writing_ = copied_.get_future();
  tasks_.push(std::move(copied_));
}

void CheckpointWriter::work() {
  // Under this policy the thread gets its fair share of the cores, but does not preempt training
  // when it wakes.
  const sched_param no_priority{};
  sched_setscheduler(0, SCHED_BATCH, &no_priority);
  while (auto task = tasks_.pop()) (*task)();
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
  const auto save = [&](const Path& folder) {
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
    require(!model.weights.at(name).requires_grad() || is_all_finite(tensor), "the weights ", name,
            " are not finite at step ", step, "; try a lower optimizer.learning_rate");
  }
}

void require_same_tensors(const SavedModel& model, const Path& checkpoint) {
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

void load_weights(const SavedModel& model, const Path& checkpoint) {
  require_same_tensors(model, checkpoint);
  const SafetensorsFile file(checkpoint / model.weights_file);
  const torch::NoGradGuard no_gradients;
  for (const auto& [name, tensor] : model.weights) tensor.copy_(file.read(name));
}

}  // namespace waypost::trainer
