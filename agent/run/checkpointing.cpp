#include "agent/run/checkpointing.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "agent/run/shards.hpp"
#include "store/base/check.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/format/manifest.hpp"
#include "store/gc/pruning.hpp"
#include "store/read/checkpoints.hpp"

namespace waypost::agent {
namespace {

void refuse_in_forked_child(const ActiveRun& run) {
  if (!run.is_forked_child()) return;
  throw Error(ErrorKind::invalid,
              "a forked child cannot save, resume or rewind its parent's run; "
              "call start with the same key there first");
}

bool is_lowest_rank(const ActiveRun& run, const store::Experiment& experiment) {
  return std::ranges::none_of(experiment.attempts(), [&](const store::Attempt& other) {
    return other.start.launch == run.placement().start.launch && other.rank < run.placement().rank;
  });
}

/// Marks the checkpoint in `saved`, and returns true, if its score or the run's loss shows that
/// training has diverged.
bool mark_if_diverged(ActiveRun& run, const store::Experiment& experiment,
                      const store::Attempt& self, const Path& saved, std::optional<double> score) {
  const std::string name =
      std::isfinite(score.value_or(0)) ? store::diverged_loss(experiment, self) : "score";
  if (name.empty()) return false;
  run.writer().add(store::DivergedEvent{saved.filename()});
  run.writer().sync(run.config().disk_timeout);
  run.notifier().warn_once(
      "diverged", concat(store::in_quotes(name), " has diverged, so the earlier checkpoints stay"));
  return true;
}

void prune(ActiveRun& run, const store::Experiment& experiment, const store::Attempt& self) {
  constexpr std::size_t surplus_max = 20;
  const std::size_t kept = run.config().checkpoints_kept;
  if (kept == 0) return;
  const std::vector<store::StoredCheckpoint> checkpoints = store::list_checkpoints(experiment);
  const std::vector<std::string> folders = store::folders_to_prune(checkpoints, self, kept);
  if (folders.empty()) {
    const auto count = std::ranges::count_if(checkpoints, &store::StoredCheckpoint::is_usable);
    if (std::cmp_greater(count, kept + surplus_max)) {
      run.notifier().warn_once(
          "surplus", concat("over ", kept + surplus_max,
                            " checkpoints are kept, because no later ones continue from them. "
                            "Save with steps that only grow, and call resume() after a restart"));
    }
    return;
  }
  // The prune is recorded first, so that merging in an older copy does not bring the folders back.
  run.writer().add(store::PruneEvent{folders});
  run.writer().sync(run.config().disk_timeout);
  for (const std::string& folder : folders) {
    store::remove_tree(run.folder() / store::checkpoints_folder / folder);
  }
}

/// The lowest rank of a launch checks that its checkpoints can count, and prunes the old ones.
void review_checkpoints(ActiveRun& run, const Path& saved, std::int64_t step,
                        const CheckpointOptions& options) {
  // Reading the experiment means reading every rank's journal, so the higher ranks do it only once.
  if (run.config().role != Role::training || run.has_lower_rank()) return;
  const store::Experiment experiment(run.folder());
  run.has_lower_rank() = !is_lowest_rank(run, experiment);
  const std::string problem =
      options.shards > 1 ? shard_count_problem(run, experiment, step, options.shards) : "";
  if (!problem.empty()) {
    run.notifier().warn_once("shards", concat("this checkpoint of ", options.shards,
                                              " shards cannot count for a resume: ", problem));
  }
  const store::Attempt* const self = experiment.history().find_attempt(run.placement().attempt);
  if (run.has_lower_rank() || self == nullptr) return;
  if (!mark_if_diverged(run, experiment, *self, saved, options.score))
    prune(run, experiment, *self);
}

/// Records the rewind with the last record that it saw of each earlier training attempt. No `step`
/// means the beginning. `from` names the first folder of the checkpoint that the run resumes from,
/// if there is one.
void record_rewind(ActiveRun& run, const store::Experiment& seen, std::optional<std::int64_t> step,
                   const std::string& from) {
  if (run.config().role != Role::training) return;
  const store::Attempt* const self = seen.history().find_attempt(run.placement().attempt);
  store::RewindEvent rewind{.step = step, .from = from};
  for (const store::Attempt& attempt : seen.attempts()) {
    const bool is_earlier = attempt.start.launch != run.placement().start.launch &&
                            (self == nullptr || attempt.launch_order < self->launch_order);
    if (is_earlier && attempt.role == Role::training)
      rewind.saw[attempt.id] = attempt.records.last();
  }
  if (!rewind.saw.empty()) run.writer().add(rewind);
}

/// Converts to the public type, whose `path` is the folder that `rank` saved, or else the first.
Checkpoint for_rank(const store::StoredCheckpoint& stored, int rank) {
  WAYPOST_CHECK(!stored.shards.empty());
  Checkpoint checkpoint{.step = stored.step, .path = stored.shards.front().path, .shards = {}};
  for (const store::StoredCheckpoint::Shard& shard : stored.shards) {
    checkpoint.shards.push_back(shard.path);
    if (shard.attempt->rank == rank) checkpoint.path = shard.path;
  }
  return checkpoint;
}

std::optional<Checkpoint> newest_intact(const ActiveRun& run, const store::Experiment& experiment) {
  const std::optional<store::StoredCheckpoint> found = store::intact_checkpoint_up_to(
      experiment, std::numeric_limits<std::int64_t>::max(),
      [&](std::string_view line) { run.notifier().warn(line); }, run.config().role);
  if (found)
    return for_rank(store::with_copies_of_other_ranks(*found, experiment), run.placement().rank);
  const bool is_from_elsewhere = std::ranges::any_of(
      experiment.attempts(),
      [](const store::Attempt& attempt) { return !attempt.start.source.empty(); });
  if (is_from_elsewhere) {
    run.notifier().warn(
        "it came without a checkpoint, so training starts over. The earlier points stay in "
        "`waypost export --all`");
  }
  return std::nullopt;
}

/// Returns the parent's checkpoint, if this run is a repetition that starts from one.
std::optional<Checkpoint> inherited_checkpoint(const ActiveRun& run) {
  const std::optional<ReproContext>& repro = run.config().repro;
  if (!repro || !repro->step) return std::nullopt;
  const store::Experiment parent(repro->parent_folder(run.config().store));
  const auto found = store::intact_checkpoint_up_to(
      parent, *repro->step, [&](std::string_view line) { run.notifier().warn(line); });
  if (found) return for_rank(*found, run.placement().rank);
  throw Error(ErrorKind::not_found,
              concat("experiment ", repro->parent, " no longer has its checkpoint at step ",
                     *repro->step, "; ask `waypost repro` again"));
}

/// A rewind hides what it saw after its step, so it must not rest on a file that was unreadable.
store::Experiment read_for_rewind(const ActiveRun& run) {
  store::Experiment experiment(run.folder());
  for (const store::SegmentSet::SegmentFile& source : experiment.segment_files()) {
    if (source.is_unreadable) throw Error(ErrorKind::io, source.segment.damage.front());
  }
  return experiment;
}

}  // namespace

Path begin_checkpoint(ActiveRun& run, std::int64_t step, const CheckpointOptions& options) {
  refuse_in_forked_child(run);
  if (options.shards < 1) throw Error(ErrorKind::invalid, "a checkpoint has at least 1 shard");
  const Path folder = run.folder() / store::checkpoints_folder /
                      concat(run.placement().attempt, ".step", step, ".", store::random_hex(6));
  store::make_folders(folder);
  return folder;
}

void commit_checkpoint(ActiveRun& run, const Path& folder, std::int64_t step,
                       const CheckpointOptions& options) {
  refuse_in_forked_child(run);
  const store::NewManifest manifest = store::build_manifest(folder, &run.redactor());
  std::vector<std::string> secret_files;
  secret_files.reserve(manifest.secret_files.size());
  for (const Path& file : manifest.secret_files)
    secret_files.push_back((folder / file).lexically_relative(run.folder()));
  run.mark_secret_files(secret_files);
  run.writer().add(store::CheckpointEvent{.folder = folder.filename(),
                                          .step = step,
                                          .shard_count = options.shards,
                                          .manifest_hash = store::content_hash(manifest.document),
                                          .bytes = manifest.bytes,
                                          .score = options.score,
                                          .higher_is_better = options.higher_is_better});
  try {
    // The points up to this step are safe before the checkpoint counts, or a resume would skip
    // them.
    run.writer().sync(run.config().disk_timeout);
    store::write_atomically(folder / store::manifest_name, manifest.document,
                            run.folder() / store::temporary_name(run.placement().attempt));
    // This follows the manifest, so that of two ranks that save at once, at least one sees the
    // other.
    if (options.shards == 1) refuse_undeclared_shard(run, folder, step);
  } catch (const Error&) {
    // Readers must not report the folder missing.
    run.writer().add(store::PruneEvent{{folder.filename()}});
    throw;
  }
  try {
    review_checkpoints(run, folder, step, options);
  } catch (const Error& error) {
    run.notifier().warn_once("prune", concat("old checkpoints stay for now: ", error.what()));
  }
}

std::optional<Checkpoint> resume(ActiveRun& run) {
  refuse_in_forked_child(run);
  run.writer().sync(run.config().disk_timeout);
  const store::Experiment experiment = read_for_rewind(run);
  std::optional<Checkpoint> checkpoint = newest_intact(run, experiment);
  if (!checkpoint) checkpoint = inherited_checkpoint(run);
  record_rewind(run, experiment, checkpoint ? std::optional(checkpoint->step) : std::nullopt,
                checkpoint ? checkpoint->shards.front().filename() : "");
  return checkpoint;
}

void rewind(ActiveRun& run, std::int64_t step) {
  refuse_in_forked_child(run);
  record_rewind(run, read_for_rewind(run), step, "");
}

}  // namespace waypost::agent
