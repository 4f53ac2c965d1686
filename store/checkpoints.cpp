#include "store/checkpoints.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "store/logged_files.hpp"
#include "store/manifest.hpp"
#include "store/naming.hpp"
#include "store/text.hpp"

namespace waypost::store {
namespace {

ShardRecord decode_shard(const Json& body) {
  const Json& score = body.at("score");
  return {.folder = body.at("folder"),
          .step = body.at("step"),
          .shard_count = body.at("shards"),
          .manifest_hash = body.at("manifest"),
          .bytes = body.at("bytes"),
          .score = score.is_null() ? std::nullopt : std::optional(score.get<double>()),
          .higher_is_better = body.at("higher_is_better")};
}

std::set<std::string> pruned_folders(const History& history) {
  std::set<std::string> pruned;
  for (const HistoryEvent& event : history.events) {
    if (event.kind != "prune") continue;
    for (const Json& folder : event.body.at("folders")) pruned.insert(folder.get<std::string>());
  }
  return pruned;
}

std::vector<const StoredCheckpoint*> usable_for_training(
    const std::vector<StoredCheckpoint>& checkpoints) {
  std::vector<const StoredCheckpoint*> usable;
  for (const StoredCheckpoint& checkpoint : checkpoints) {
    if (checkpoint.is_usable() && checkpoint.shards.front().attempt->role == Role::training) {
      usable.push_back(&checkpoint);
    }
  }
  return usable;
}

/// Lower is better, and no score is worst.
double badness(const StoredCheckpoint* checkpoint) {
  const ShardRecord& record = checkpoint->first();
  if (!record.score) return std::numeric_limits<double>::infinity();
  return record.higher_is_better ? -*record.score : *record.score;
}

}  // namespace

Json encode_shard(const ShardRecord& shard) {
  return {{"folder", shard.folder},
          {"step", shard.step},
          {"shards", shard.shard_count},
          {"manifest", shard.manifest_hash},
          {"bytes", shard.bytes},
          {"score", shard.score && std::isfinite(*shard.score) ? Json(*shard.score) : Json()},
          {"higher_is_better", shard.higher_is_better}};
}

std::uint64_t StoredCheckpoint::bytes() const {
  std::uint64_t total = 0;
  for (const Shard& shard : shards) total += shard.record.bytes;
  return total;
}

std::vector<StoredCheckpoint> list_checkpoints(const Experiment& experiment) {
  const History& history = experiment.history();
  const std::set<std::string> pruned = pruned_folders(history);
  // The shards of one checkpoint are each rank's first for a step, or each rank's second, and so
  // on. A checkpoint with no shards stands alone, and the lowest rank's counts as the newest.
  std::map<std::tuple<std::size_t, std::int64_t, int, int>, StoredCheckpoint> grouped;
  std::map<std::pair<std::size_t, std::int64_t>, int> earlier_saves;
  for (const HistoryEvent& event : history.events) {
    if (event.kind != "checkpoint") continue;
    const Attempt& attempt = history.attempts[event.attempt];
    ShardRecord record = decode_shard(event.body);
    StoredCheckpoint& checkpoint =
        grouped[{attempt.launch_order, record.step, earlier_saves[{event.attempt, record.step}]++,
                 record.shard_count > 1 ? 1 : -attempt.rank}];
    checkpoint.step = record.step;
    checkpoint.is_set_aside |= history.is_set_aside(event.attempt, event.number, record.step);
    checkpoint.is_pruned |= pruned.contains(record.folder);
    checkpoint.is_left_out |=
        experiment.catalog().note().checkpoints_left_out.contains(record.folder);
    Path path = inside(experiment.folder() / checkpoints_folder, record.folder);
    checkpoint.shards.push_back({std::move(record), std::move(path), &attempt, event.time_ms});
  }
  std::vector<StoredCheckpoint> checkpoints;
  for (auto& [place, checkpoint] : grouped) {
    checkpoint.is_complete =
        !checkpoint.is_pruned && std::ssize(checkpoint.shards) == checkpoint.first().shard_count &&
        std::ranges::all_of(checkpoint.shards, [](const StoredCheckpoint::Shard& shard) {
          return is_present(shard.path / manifest_name);
        });
    checkpoint.is_left_out = checkpoint.is_left_out && !checkpoint.is_complete;
    checkpoints.push_back(std::move(checkpoint));
  }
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

void verify_checkpoint(const StoredCheckpoint& checkpoint) {
  for (const StoredCheckpoint::Shard& shard : checkpoint.shards) {
    for (const ManifestEntry& entry : read_manifest(shard.path, shard.record.manifest_hash)) {
      verify_file(shard.path / entry.relative_path, entry.digest);
    }
  }
}

std::optional<StoredCheckpoint> intact_checkpoint_up_to(
    const Experiment& experiment, std::int64_t step,
    const std::function<void(std::string_view)>& warn) {
  std::vector<StoredCheckpoint> checkpoints = chosen_checkpoints(experiment, CheckpointChoice::all);
  std::ranges::reverse(checkpoints);
  for (const StoredCheckpoint& checkpoint : checkpoints) {
    if (checkpoint.step > step || checkpoint.shards.front().attempt->role != Role::training)
      continue;
    try {
      verify_checkpoint(checkpoint);
      return checkpoint;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged) throw;
      warn(concat("passing over the checkpoint at step ", checkpoint.step, ": ", error.what()));
    }
  }
  return std::nullopt;
}

const StoredCheckpoint* best_checkpoint(const std::vector<StoredCheckpoint>& checkpoints) {
  const std::vector<const StoredCheckpoint*> usable = usable_for_training(checkpoints);
  if (usable.empty()) return nullptr;
  const StoredCheckpoint* const best = std::ranges::min(usable, {}, badness);
  return best->first().score ? best : nullptr;
}

std::vector<StoredCheckpoint> chosen_checkpoints(const Experiment& experiment,
                                                 CheckpointChoice choice) {
  if (choice == CheckpointChoice::none) return {};
  std::vector<StoredCheckpoint> usable = list_checkpoints(experiment);
  std::erase_if(usable, [](const StoredCheckpoint& one) { return !one.is_usable(); });
  if (usable.empty() || choice == CheckpointChoice::all) return usable;
  const StoredCheckpoint* const best = best_checkpoint(usable);
  return {choice == CheckpointChoice::best && best != nullptr ? *best : usable.back()};
}

std::vector<std::string> folders_to_prune(const std::vector<StoredCheckpoint>& checkpoints,
                                          std::size_t keep_last) {
  const std::vector<const StoredCheckpoint*> usable = usable_for_training(checkpoints);
  if (keep_last == 0 || usable.size() < keep_last) return {};
  const StoredCheckpoint* const oldest_kept = usable[usable.size() - keep_last];
  const StoredCheckpoint* const best = best_checkpoint(checkpoints);
  std::vector<std::string> folders;
  for (const StoredCheckpoint* old = checkpoints.data(); old != oldest_kept; ++old) {
    if (old->is_pruned || old == best) continue;
    for (const StoredCheckpoint::Shard& shard : old->shards) {
      if (shard.attempt->role == Role::training) folders.push_back(shard.record.folder);
    }
  }
  return folders;
}

}  // namespace waypost::store
