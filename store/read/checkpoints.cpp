#include "store/read/checkpoints.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/format/manifest.hpp"
#include "store/read/labels.hpp"
#include "store/read/logged_files.hpp"

namespace waypost::store {
namespace {

/// A checkpoint, and what its lowest rank did before it saved.
struct Save {
  StoredCheckpoint checkpoint;
  /// How often the rank's steps had gone back, as they do when a second phase counts from 0.
  int phase = 0;
  /// The body of the rank's last rewind, if this is its first save since.
  const Json* rewind = nullptr;
};

/// Groups the `checkpoint` events into checkpoints, in the order of saving.
std::vector<Save> gather_saves(const Experiment& experiment) {
  const History& history = experiment.history();
  struct Progress {
    std::optional<std::int64_t> step;
    int phase = 0;
    const Json* rewind = nullptr;
    std::map<std::int64_t, int> saves_by_step;
  };
  std::map<std::size_t, Progress> by_attempt;
  // The key is the launch, the step, how often the rank had saved that step, and a tie-breaker. The
  // shards of one checkpoint are thus each rank's first for a step, or each rank's second, and so
  // on. A checkpoint that is not sharded stands alone, and the lowest rank's counts as the newest.
  std::map<std::tuple<std::size_t, std::int64_t, int, int>, Save> grouped;
  for (const HistoryEvent& event : history.events) {
    if (event.kind == EventKind::rewind) by_attempt[event.attempt].rewind = &event.body();
    if (event.kind != EventKind::checkpoint) continue;
    const Attempt& attempt = history.attempts[event.attempt];
    Progress& progress = by_attempt[event.attempt];
    CheckpointEvent record = CheckpointEvent::decode(event.body());
    if (std::exchange(progress.step, record.step) > record.step) ++progress.phase;
    const Save begun{{}, progress.phase, std::exchange(progress.rewind, nullptr)};
    StoredCheckpoint& checkpoint =
        grouped
            .try_emplace({attempt.launch_order, record.step, progress.saves_by_step[record.step]++,
                          record.shard_count > 1 ? 1 : -attempt.rank},
                         begun)
            .first->second.checkpoint;
    checkpoint.step = record.step;
    checkpoint.is_set_aside |= history.is_set_aside(event.attempt, event.number, record.step);
    Path path = safe_join(experiment.folder() / checkpoints_folder, record.folder);
    checkpoint.shards.push_back(
        {std::move(record), std::move(path), &attempt, event.time_ms, event.number});
  }
  std::vector<Save> saves;
  saves.reserve(grouped.size());
  for (auto& [place, save] : grouped) saves.push_back(std::move(save));
  std::ranges::stable_sort(saves, {}, [](const Save& save) {
    return std::pair(save.checkpoint.attempt().launch_order, save.phase);
  });
  return saves;
}

/// Returns the checkpoint that a rewind went back to. A resume names it. A plain rewind names only
/// a step, and means the nearest checkpoint up to that step that is still in the default view.
std::optional<std::size_t> rewound_to(const RewindEvent& rewind,
                                      const std::vector<StoredCheckpoint>& earlier) {
  std::optional<std::size_t> found;
  for (std::size_t index = 0; index < earlier.size(); ++index) {
    const StoredCheckpoint& one = earlier[index];
    if (one.first().folder == rewind.from) return index;
    const bool is_in_view =
        !one.is_set_aside && !one.attempt().is_superseded && one.attempt().role == Role::training;
    if (rewind.from.empty() && is_in_view && one.step <= rewind.step &&
        (!found || one.step >= earlier[*found].step)) {
      found = index;
    }
  }
  return found;
}

/// Links each checkpoint to the one before it in its attempt and phase, or to the one that it
/// resumed from.
std::vector<StoredCheckpoint> with_parents(std::vector<Save> saves) {
  std::vector<StoredCheckpoint> checkpoints;
  std::map<std::pair<const Attempt*, int>, std::size_t> last_of_phase;
  for (Save& save : saves) {
    const auto [last, is_first] =
        last_of_phase.try_emplace({&save.checkpoint.attempt(), save.phase}, checkpoints.size());
    if (!is_first) save.checkpoint.parent = std::exchange(last->second, checkpoints.size());
    if (save.rewind != nullptr) {
      const auto resumed = rewound_to(RewindEvent::decode(*save.rewind), checkpoints);
      // A job that loads a checkpoint and counts from 0 is training something else.
      const bool continues = resumed && checkpoints[*resumed].step <= save.checkpoint.step;
      save.checkpoint.parent = continues ? resumed : std::nullopt;
    }
    checkpoints.push_back(std::move(save.checkpoint));
  }
  return checkpoints;
}

void add_files_left_out(const Experiment& experiment, const std::string& folder,
                        std::vector<Path>& files) {
  const std::set<std::string>& left_out = experiment.segments().sidecar().files_left_out;
  const std::string prefix = concat(checkpoints_folder, "/", folder, "/");
  for (auto file = left_out.lower_bound(prefix);
       file != left_out.end() && file->starts_with(prefix); ++file) {
    const Path path = safe_join(experiment.folder(), *file);
    if (!is_present(path)) files.push_back(path);
  }
}

/// Sets what depends on which files this copy of the experiment has.
void apply_files_present(std::vector<StoredCheckpoint>& checkpoints, const Experiment& experiment) {
  // For each pruned folder, whether `gc` pruned it.
  std::map<std::string, bool> pruned;
  std::set<std::string> diverged;
  for (const HistoryEvent& event : experiment.history().events) {
    if (event.kind == EventKind::diverged)
      diverged.insert(DivergedEvent::decode(event.body()).folder);
    if (event.kind != EventKind::prune) continue;
    for (const std::string& folder : PruneEvent::decode(event.body()).folders)
      pruned[folder] = experiment.attempts()[event.attempt].is_maintenance();
  }
  const BundleSidecar& sidecar = experiment.segments().sidecar();
  const std::vector<std::string> present = list_folder(experiment.folder() / checkpoints_folder);
  // The loop runs backwards, so that each checkpoint's successors are judged before it is.
  for (std::size_t index = checkpoints.size(); index-- > 0;) {
    StoredCheckpoint& one = checkpoints[index];
    one.is_complete = std::ssize(one.shards) == one.first().shard_count;
    for (const StoredCheckpoint::Shard& shard : one.shards) {
      const std::string& folder = shard.record.folder;
      one.is_complete = one.is_complete && std::ranges::binary_search(present, folder) &&
                        is_present(shard.path / manifest_name);
      one.is_pruned |= pruned.contains(folder);
      one.was_pruned_by_gc |= pruned.contains(folder) && pruned.at(folder);
      one.is_diverged |= diverged.contains(folder);
      one.is_left_out |= sidecar.checkpoints_left_out.contains(folder);
      add_files_left_out(experiment, folder, one.files_left_out);
    }
    // The record of a prune may have come from a copy whose later checkpoints stayed there.
    one.is_pruned = one.is_pruned && (one.has_successor || !one.is_complete);
    one.is_left_out = one.is_left_out && !one.is_complete;
    const bool is_sound = one.is_complete && one.files_left_out.empty() && !one.is_diverged;
    if (one.parent && (one.has_successor || is_sound))
      checkpoints[*one.parent].has_successor = true;
  }
  // The copy that pruned may also have had a better checkpoint, which this copy lacks.
  std::vector<const StoredCheckpoint*> here;
  for (const StoredCheckpoint& one : checkpoints) {
    if (one.is_complete && !one.is_set_aside) here.push_back(&one);
  }
  for (const StoredCheckpoint* best : best_scored(here))
    checkpoints[static_cast<std::size_t>(best - checkpoints.data())].is_pruned = false;
}

/// Whether the checkpoint's save ran to the end, as far as the records and the files can tell.
bool has_counted(const StoredCheckpoint& checkpoint) {
  // Only a kill leaves a folder without its manifest.
  const auto was_interrupted = [](const StoredCheckpoint::Shard& shard) {
    return !shard.attempt->has_end && is_present(shard.path) &&
           !is_present(shard.path / manifest_name);
  };
  return std::ssize(checkpoint.shards) == checkpoint.first().shard_count &&
         std::ranges::none_of(checkpoint.shards, was_interrupted);
}

}  // namespace

std::uint64_t StoredCheckpoint::bytes() const {
  std::uint64_t total = 0;
  for (const Shard& shard : shards) total += shard.record.bytes;
  return total;
}

std::vector<StoredCheckpoint> list_checkpoints(const Experiment& experiment) {
  std::vector<StoredCheckpoint> checkpoints = with_parents(gather_saves(experiment));
  if (!checkpoints.empty()) apply_files_present(checkpoints, experiment);
  return checkpoints;
}

std::optional<std::string> describe_absence(const StoredCheckpoint& checkpoint) {
  if (checkpoint.is_pruned || checkpoint.is_set_aside || checkpoint.is_left_out)
    return std::nullopt;
  for (const StoredCheckpoint::Shard& shard : checkpoint.shards) {
    // Only a kill leaves a checkpoint without its manifest.
    if (is_present(shard.attempt->has_end ? shard.path / manifest_name : shard.path)) continue;
    return concat("the checkpoint ", shard.path,
                  is_present(shard.path) ? " is incomplete" : " is missing",
                  "; if this folder is a copy, copy it again");
  }
  return std::nullopt;
}

void verify_shard(const StoredCheckpoint::Shard& shard) {
  for (const ManifestEntry& entry : read_manifest(shard.path, shard.record.manifest_hash))
    verify_file(shard.path / entry.relative_path, entry.digest);
}

void verify_checkpoint(const StoredCheckpoint& checkpoint, const ShardCheck& check) {
  const auto refuse = [](const std::string& reason) { throw Error(ErrorKind::damaged, reason); };
  if (std::ssize(checkpoint.shards) != checkpoint.first().shard_count) {
    refuse(concat(checkpoint.shards.size(), " of its ", checkpoint.first().shard_count,
                  " ranks have saved their shard"));
  }
  if (checkpoint.is_freed()) refuse("`waypost gc` has freed it");
  if (checkpoint.is_left_out) refuse("it was left out of the bundle");
  if (!checkpoint.files_left_out.empty()) {
    refuse(concat(checkpoint.files_left_out.front(), " was left out of the bundle; one that is ",
                  "made with --send-secrets and without --anonymize has it"));
  }
  std::ranges::for_each(checkpoint.shards, check);
}

std::optional<StoredCheckpoint> intact_checkpoint_up_to(
    const Experiment& experiment, std::int64_t step,
    const std::function<void(std::string_view)>& warn, Role role, const ShardCheck& check) {
  std::vector<StoredCheckpoint> candidates = list_checkpoints(experiment);
  std::erase_if(candidates, [&](const StoredCheckpoint& one) {
    // A pruned one whose files are still here is the way out if its successors are damaged.
    return one.step > step || one.is_set_aside ||
           (one.is_pruned && !one.is_complete && !one.is_freed()) ||
           (role == Role::training && one.attempt().role != Role::training);
  });
  std::ranges::reverse(candidates);
  std::ranges::stable_partition(
      candidates, [](const StoredCheckpoint& one) { return !one.attempt().is_superseded; });
  std::optional<std::int64_t> lost_step;
  for (const StoredCheckpoint& one : candidates) {
    // Another run's model is no stand-in for a checkpoint that this run has lost.
    if (lost_step && one.attempt().is_superseded) break;
    try {
      verify_checkpoint(one, check);
      return one;
    } catch (const Error& error) {
      // A disk that fails to answer is no reason to throw a checkpoint's work away.
      if (error.kind() != ErrorKind::damaged) throw;
      if (!lost_step || !one.is_freed())
        warn(concat("skipping the checkpoint at step ", one.step, ": ", error.what()));
      if (!lost_step && has_counted(one)) lost_step = one.step;
    }
  }
  if (!lost_step) return std::nullopt;
  throw Error(ErrorKind::damaged,
              concat("experiment ", experiment_label(experiment), " was saved at step ", *lost_step,
                     ", but none of its checkpoints is intact here; bring one back with `waypost ",
                     "import` of a bundle that has it or with `waypost pull`, or start over under ",
                     "a new key"));
}

std::vector<const StoredCheckpoint*> best_scored(
    const std::vector<const StoredCheckpoint*>& checkpoints) {
  std::vector<const StoredCheckpoint*> bests;
  for (const bool is_highest : {false, true}) {
    const StoredCheckpoint* best = nullptr;
    for (const StoredCheckpoint* one : checkpoints) {
      const CheckpointEvent& record = one->first();
      if (!record.score || record.higher_is_better.value_or(is_highest) != is_highest) continue;
      if (best == nullptr ||
          (is_highest ? record.score > best->first().score : record.score < best->first().score)) {
        best = one;
      }
    }
    if (best != nullptr && std::ranges::count(bests, best) == 0) bests.push_back(best);
  }
  return bests;
}

std::vector<const StoredCheckpoint*> best_checkpoints(
    const std::vector<StoredCheckpoint>& checkpoints) {
  std::vector<const StoredCheckpoint*> in_view;
  for (const StoredCheckpoint& one : checkpoints) {
    if (one.is_usable() && one.attempt().role == Role::training && !one.attempt().is_superseded)
      in_view.push_back(&one);
  }
  return best_scored(in_view);
}

const StoredCheckpoint* the_best_checkpoint(const std::vector<StoredCheckpoint>& checkpoints) {
  std::vector<const StoredCheckpoint*> candidates = best_checkpoints(checkpoints);
  for (const StoredCheckpoint& one : checkpoints) {
    if (one.is_pruned && !one.is_set_aside && one.was_pruned_by_gc &&
        one.attempt().role == Role::training && !one.attempt().is_superseded)
      candidates.push_back(&one);
  }
  const std::vector<const StoredCheckpoint*> bests = best_scored(candidates);
  if (bests.empty()) return nullptr;
  if (bests.size() > 1) {
    throw Error(ErrorKind::invalid,
                concat("the run did not say whether a higher score is better: the lowest is at ",
                       "step ", bests.front()->step, " and the highest at step ",
                       bests.back()->step, "; choose one by its step"));
  }
  if (bests.front()->is_usable()) return bests.front();
  throw Error(ErrorKind::not_found, concat("the best checkpoint, at step ", bests.front()->step,
                                           ", was freed by `waypost gc`"));
}

std::vector<StoredCheckpoint> chosen_checkpoints(const Experiment& experiment,
                                                 CheckpointChoice choice) {
  if (choice == CheckpointChoice::none) return {};
  std::vector<StoredCheckpoint> usable = list_checkpoints(experiment);
  std::erase_if(usable, [&](const StoredCheckpoint& one) {
    return !one.is_usable() || (one.attempt().is_superseded && choice != CheckpointChoice::all);
  });
  if (usable.empty() || choice == CheckpointChoice::all) return usable;
  const auto is_trained = [](const StoredCheckpoint& one) {
    return one.attempt().role == Role::training;
  };
  if (std::ranges::any_of(usable, is_trained)) std::erase_if(usable, std::not_fn(is_trained));
  std::set<const StoredCheckpoint*> wanted;
  if (choice != CheckpointChoice::last)
    std::ranges::copy(best_checkpoints(usable), std::inserter(wanted, wanted.end()));
  if (choice != CheckpointChoice::best || wanted.empty()) {
    wanted.insert(&usable.back());
    const auto sound =
        std::ranges::find(usable.rbegin(), usable.rend(), false, &StoredCheckpoint::is_diverged);
    if (sound != usable.rend()) wanted.insert(&*sound);
  }
  std::vector<StoredCheckpoint> chosen;
  chosen.reserve(wanted.size());
  for (const StoredCheckpoint* one : wanted) chosen.push_back(*one);
  return chosen;
}

StoredCheckpoint with_copies_of_other_ranks(StoredCheckpoint checkpoint,
                                            const Experiment& experiment, const ShardCheck& check) {
  if (checkpoint.first().shard_count != 1) return checkpoint;
  std::map<int, StoredCheckpoint> by_rank;
  for (StoredCheckpoint& one : list_checkpoints(experiment)) {
    const int rank = one.attempt().rank;
    if (one.step == checkpoint.step && one.is_complete && one.first().shard_count == 1 &&
        one.attempt().start.launch == checkpoint.attempt().start.launch &&
        rank != checkpoint.attempt().rank)
      by_rank[rank] = std::move(one);
  }
  for (const auto& [rank, copy] : by_rank) {
    try {
      verify_checkpoint(copy, check);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged) throw;
      continue;
    }
    checkpoint.shards.push_back(copy.shards.front());
  }
  return checkpoint;
}

}  // namespace waypost::store
