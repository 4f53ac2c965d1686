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

/// A filesystem without modes, such as exFAT, refuses this and is no reason to lose a checkpoint.
void remove_permissions(std::filesystem::perms closed, const Path& path) {
  std::error_code has_no_modes;
  if (closed != std::filesystem::perms::none)
    std::filesystem::permissions(path, closed, std::filesystem::perm_options::remove, has_no_modes);
}

}  // namespace

CheckpointWriter::CheckpointWriter(Trainer& trainer, const SavedModel& model)
    : run_(&trainer.run()),
      model_(&model),
      arguments_(&trainer.arguments()),
      world_(trainer.world()),
      copier_(trainer.device()),
      thread_([this] { work(); }) {}

void CheckpointWriter::copy(const TrainingState& state, const OptimizerState& optimizer,
                            std::optional<double> score) {
  WAYPOST_CHECK(!writing_.valid());
  if (world_.rank() == 0)
    copier_.start(weights_, model_->weights, [](const auto& one) { return !one.requires_grad(); });
  copier_.start(optimizer_.tensors, optimizer.tensors, [](const auto& /*one*/) { return false; });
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
  copier_.wait();
  require_finite(*model_, weights_, state.step);
  const auto save = [&](const Path& folder) {
    remove_permissions(model_->withheld_permissions, folder);
    write_optimizer_state(optimizer_, folder);
    if (world_.rank() == 0) {
      save_weights(*model_, weights_, folder);
      for (const auto& [name, bytes] : model_->files)
        store::write_synced(store::safe_join(folder, name), bytes);
      write_state(state, *arguments_, folder);
    }
    for (const std::string& name : store::list_folder(folder))
      remove_permissions(model_->withheld_permissions, folder / name);
  };
  try {
    run_->checkpoint(state.step, save,
                     {.score = score,
                      .higher_is_better = arguments_->eval.higher_is_better,
                      .shards = arguments_->optimizer.shard ? world_.size() : 1});
  } catch (const std::exception& error) {
    throw Error(ErrorKind::io,
                concat("the checkpoint at step ", state.step, " was not saved (",
                       as_error(error).what(), "); check the space in ", run_->store()));
  }
}

}  // namespace waypost::trainer
