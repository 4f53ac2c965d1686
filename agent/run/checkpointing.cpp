#include "agent/run/checkpointing.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "agent/run/shards.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/format/manifest.hpp"
#include "store/gc/hard_links.hpp"
#include "store/gc/pruning.hpp"
#include "store/read/checkpoints.hpp"
#include "store/read/divergence.hpp"

namespace waypost::agent {
namespace {

bool is_lowest_rank(const ActiveRun& run, const store::Experiment& experiment) {
  return std::ranges::none_of(experiment.attempts(), [&](const store::Attempt& other) {
    return other.start.launch == run.placement().start.launch && other.rank < run.placement().rank;
  });
}

/// Marks the checkpoint in `saved`, and returns true, if its score or the run's loss shows that
/// training has diverged.
bool mark_if_diverged(ActiveRun& run, const store::Experiment& experiment,
                      const store::Attempt& self, const Path& saved, std::optional<double> score) {
  const auto is_self = [&](const store::Attempt& attempt) { return attempt.id == self.id; };
  const std::string name =
      std::isfinite(score.value_or(0))
          ? store::diverged_loss(experiment, self.rank, is_self, store::NeverFinite::is_sound)
          : "score";
  if (name.empty()) return false;
  run.writer().add(store::DivergedEvent{saved.filename()});
  run.writer().sync(run.config().disk_timeout);
  run.notifier().warn_once("diverged", concat(store::in_quotes(name),
                                              " has diverged, so no earlier checkpoint is pruned"));
  return true;
}

void prune(ActiveRun& run, const store::Experiment& experiment, const store::Attempt& self) {
  constexpr std::size_t surplus_max = 20;
  const std::size_t kept = run.config().checkpoints_kept;
  if (kept == 0) return;
  const std::vector<store::StoredCheckpoint> checkpoints = store::list_checkpoints(experiment);
  experiment.segments().forget_events(store::events_of_past_checkpoints(experiment, checkpoints));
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

/// Drops from the view what this attempt has described of itself. A loop may do that at every step,
/// and no checkpoint depends on it.
void forget_descriptions(const store::Experiment& experiment, const std::string& attempt) {
  using enum store::EventKind;
  store::RecordRanges events;
  for (const store::HistoryEvent& event : experiment.history().events) {
    if (event.stored->attempt == attempt &&
        (event.kind == params || event.kind == other || event.kind == html))
      events[attempt].add({event.number, event.number});
  }
  experiment.segments().forget_events(events);
}

/// The lowest rank of a launch checks that its checkpoints can count, and prunes the old ones.
/// Returns whether this rank is the lowest.
bool review_if_lowest(ActiveRun& run, const store::Experiment& experiment, const Path& saved,
                      std::int64_t step, const CheckpointOptions& options) {
  forget_descriptions(experiment, run.placement().attempt);
  const std::string problem =
      options.shards > 1 ? shard_count_problem(run, experiment, step, options.shards) : "";
  if (!problem.empty()) {
    run.notifier().warn_once("shards", concat("this checkpoint of ", options.shards,
                                              " shards cannot be resumed from: ", problem));
  }
  if (!is_lowest_rank(run, experiment)) return false;
  const store::Attempt* const self = experiment.history().find_attempt(run.placement().attempt);
  if (self != nullptr && !mark_if_diverged(run, experiment, *self, saved, options.score))
    prune(run, experiment, *self);
  return true;
}

void review_checkpoints(ActiveRun& run, const Path& saved, std::int64_t step,
                        const CheckpointOptions& options) {
  if (run.config().role != Role::training || run.has_lower_rank()) return;
  store::RankSample sample = run.placement().sample();
  // Reading every saver's journal is for the lowest rank alone, which nearly always is rank 0.
  sample.has_all_savers = sample.rank == 0;
  run.has_lower_rank() = !run.view().with(sample, [&](store::Experiment& experiment) {
    if (!sample.has_all_savers && experiment.is_sample()) {
      if (!is_lowest_rank(run, experiment)) return false;
      experiment.refresh(store::RankSample{.rank = sample.rank, .has_all_savers = true});
    }
    return review_if_lowest(run, experiment, saved, step, options);
  });
}

}  // namespace

Path begin_checkpoint(ActiveRun& run, std::int64_t step, const CheckpointOptions& options) {
  run.refuse_in_forked_child();
  if (options.shards < 1) throw Error(ErrorKind::invalid, "a checkpoint has at least 1 shard");
  const Path folder = run.folder() / store::checkpoints_folder /
                      concat(run.placement().attempt, ".step", step, ".", store::random_hex(6));
  store::make_folders(folder);
  return folder;
}

void commit_checkpoint(ActiveRun& run, const Path& folder, std::int64_t step,
                       const CheckpointOptions& options) {
  run.refuse_in_forked_child();
  const store::NewManifest manifest = store::build_manifest(folder, &run.redactor());
  store::link_to_earlier_checkpoint(folder, manifest.entries, run.exchange_last_checkpoint(folder),
                                    run.folder() / store::temporary_name(run.placement().attempt));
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
    run.notifier().warn_once(
        "prune", concat("old checkpoints could not be pruned this time: ", error.what()));
  }
}

}  // namespace waypost::agent
