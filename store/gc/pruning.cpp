#include "store/gc/pruning.hpp"

#include <algorithm>
#include <set>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/manifest.hpp"
#include "store/read/logged_files.hpp"

namespace waypost::store {
namespace {

/// Whether `check` returns without an exception.
template <typename Check>
bool passes(const Check& check) {
  try {
    check();
    return true;
  } catch (const std::exception&) {
    return false;  // What cannot be read is not known to be sound.
  }
}

bool looks_intact(const StoredCheckpoint& checkpoint) {
  return checkpoint.is_complete &&
         std::ranges::all_of(checkpoint.shards, [](const StoredCheckpoint::Shard& shard) {
           return shard_looks_intact(shard.path, shard.record.manifest_hash);
         });
}

/// Returns the best intact checkpoints of each family, and any damaged ones with better scores. A
/// family is all that descend from one first checkpoint, and scores of different families may not
/// be comparable. Only checkpoints for which `takes_part` holds are considered.
std::set<const StoredCheckpoint*> best_of_each_family(
    const std::vector<StoredCheckpoint>& checkpoints,
    const std::function<bool(const StoredCheckpoint&)>& takes_part) {
  std::vector<std::size_t> roots;
  std::map<std::size_t, std::vector<const StoredCheckpoint*>> families;
  for (const StoredCheckpoint& one : checkpoints) {
    roots.push_back(one.parent ? roots[*one.parent] : roots.size());
    if (takes_part(one) && one.first().score) families[roots.back()].push_back(&one);
  }
  std::set<const StoredCheckpoint*> all;
  for (auto& [root, family] : families) {
    for (bool has_damaged = true; has_damaged;) {
      has_damaged = false;
      for (const StoredCheckpoint* best : best_scored(family)) {
        if (!all.insert(best).second || looks_intact(*best)) continue;
        std::erase(family, best);
        has_damaged = true;
      }
    }
  }
  return all;
}

}  // namespace

bool shard_looks_intact(const Path& folder, const std::string& manifest_hash) {
  return passes([&] {
    const auto committed = last_write_time(folder / manifest_name);
    for (const auto& [relative, digest] : read_manifest(folder, manifest_hash)) {
      const Path file = folder / relative;
      if (digest.bytes <= mebibyte || file_size(file) != digest.bytes ||
          last_write_time(file) > committed) {
        verify_file(file, digest);
      }
    }
  });
}

RecordRanges events_of_past_checkpoints(const Experiment& experiment,
                                        const std::vector<StoredCheckpoint>& checkpoints) {
  const std::vector<std::string>& present = experiment.segments().checkpoint_names();
  std::set<std::string> needed(present.begin(), present.end());
  for (const HistoryEvent& event : experiment.history().events) {
    if (event.kind == EventKind::rewind) needed.insert(event.body().value("from", ""));
  }
  const auto is_needed = [&](const std::string& folder) { return needed.contains(folder); };
  // Without such a link of a chain, the next one has the link before as its parent.
  const auto continues_previous = [&](std::size_t index) {
    return index < checkpoints.size() && index > 0 && checkpoints[index].parent == index - 1 &&
           &checkpoints[index].attempt() == &checkpoints[index - 1].attempt() &&
           checkpoints[index].step > checkpoints[index - 1].step;
  };
  RecordRanges past;
  for (std::size_t index = 0; index < checkpoints.size(); ++index) {
    const StoredCheckpoint& one = checkpoints[index];
    const bool is_past =
        one.is_pruned && continues_previous(index) && continues_previous(index + 1) &&
        std::ranges::none_of(one.shards,
                             [&](const auto& shard) { return is_needed(shard.record.folder); });
    for (const StoredCheckpoint::Shard& shard : one.shards) {
      if (is_past) past[shard.attempt->id].add({shard.number, shard.number});
      if (!is_past) needed.insert(shard.record.folder);
    }
  }
  for (const HistoryEvent& event : experiment.history().events) {
    if (event.kind == EventKind::prune && !event.body().contains("files") &&
        std::ranges::none_of(PruneEvent::decode(event.body()).folders, is_needed)) {
      past[event.stored->attempt].add({event.number, event.number});
    }
  }
  return past;
}

std::vector<std::string> folders_to_prune(const std::vector<StoredCheckpoint>& checkpoints,
                                          const Attempt& saver, std::size_t kept) {
  // For each checkpoint, the length of its longest chain of sound successors. Parents come first in
  // the list, so one backward pass fills this in.
  std::vector<std::size_t> successors(checkpoints.size());
  std::vector<const StoredCheckpoint*> prunable;
  for (std::size_t index = checkpoints.size(); index-- > 0;) {
    const StoredCheckpoint& one = checkpoints[index];
    const bool is_in_chain =
        successors[index] > 0 || one.attempt().launch_order == saver.launch_order;
    const bool is_intact = is_in_chain && one.is_usable() &&
                           (!one.is_diverged || successors[index] >= kept) && looks_intact(one);
    const bool is_sound = is_intact && !one.is_diverged;
    if (is_intact && successors[index] >= kept) prunable.push_back(&one);
    if (!one.parent) continue;
    successors[*one.parent] =
        std::max(successors[*one.parent], successors[index] + (is_sound ? 1 : 0));
  }
  std::vector<std::string> folders;
  if (prunable.empty()) return folders;
  const std::set<const StoredCheckpoint*> bests =
      best_of_each_family(checkpoints, &StoredCheckpoint::is_usable);
  for (const StoredCheckpoint* one : prunable) {
    if (bests.contains(one)) continue;
    for (const StoredCheckpoint::Shard& shard : one->shards) folders.push_back(shard.record.folder);
  }
  return folders;
}

bool may_remove_pruned(const std::vector<StoredCheckpoint>& checkpoints, std::size_t index) {
  // Without any manifest, the files are what is left of a removal or of a save that failed.
  if (std::ranges::none_of(checkpoints[index].shards, [](const StoredCheckpoint::Shard& shard) {
        return is_present(shard.path / manifest_name);
      })) {
    return true;
  }
  const auto competes = [&](const StoredCheckpoint& one) {
    return one.is_complete && (!one.is_set_aside || &one == &checkpoints[index]);
  };
  if (best_of_each_family(checkpoints, competes).contains(&checkpoints[index])) return false;
  std::set<std::size_t> family{index};
  for (std::size_t later = index + 1; later < checkpoints.size(); ++later) {
    const StoredCheckpoint& one = checkpoints[later];
    if (!one.parent || !family.contains(*one.parent)) continue;
    family.insert(later);
    if (one.is_complete && !one.is_pruned && !one.is_diverged &&
        passes([&] { verify_checkpoint(one); }))
      return true;
  }
  return false;
}

}  // namespace waypost::store
