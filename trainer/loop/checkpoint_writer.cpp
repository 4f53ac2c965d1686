#include "trainer/loop/checkpoint_writer.hpp"

#include <omp.h>
#include <sched.h>

#include <ATen/Parallel.h>

#include "store/base/check.hpp"
#include "store/base/files.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/loop/checkpoint_weights.hpp"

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
  // LibTorch's operators would start a second pool of threads here, beside the one that is
  // training. It sets a thread's limit at its first use, so that use has to come first.
  std::ignore = at::get_num_threads();
  omp_set_num_threads(1);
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
    save_weights(*model_, weights_, folder);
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

}  // namespace waypost::trainer
