#include "tools/cli/recording/checkpoint.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ranges>

#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/format/manifest.hpp"
#include "store/read/logged_files.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/signals.hpp"
#include "tools/cli/terminal/output.hpp"
#include "trainer/loop/checkpoint_files.hpp"

namespace waypost::cli {
namespace {

using store::StoredCheckpoint;

bool is_in_view(const StoredCheckpoint& checkpoint) {
  return !checkpoint.is_set_aside && !checkpoint.attempt().is_superseded;
}

/// Moves an evaluator's checkpoints behind the training's, and the diverged ones behind all others.
void prefer_undiverged_training(std::vector<StoredCheckpoint>& newest_first) {
  std::ranges::stable_partition(newest_first, [](const StoredCheckpoint& one) {
    return one.attempt().role == Role::training;
  });
  const StoredCheckpoint newest = newest_first.front();
  std::ranges::stable_partition(newest_first, std::not_fn(&StoredCheckpoint::is_diverged));
  if (!newest.is_diverged) return;
  print_error(concat("the loss had diverged at step ", newest.step, ", so this takes step ",
                     newest_first.front().step, "; --step chooses another"));
}

/// Returns the checkpoints that fit the arguments, the preferred first. Throws if there is none.
std::vector<StoredCheckpoint> candidates(const store::Experiment& experiment,
                                         const CheckpointArguments& arguments) {
  const std::vector<StoredCheckpoint> recorded = store::list_checkpoints(experiment);
  if (arguments.is_best) {
    if (const StoredCheckpoint* const best = store::the_best_checkpoint(recorded)) return {*best};
  }
  // `--step` also reaches a checkpoint outside the default view, but only as a last resort.
  std::vector<StoredCheckpoint> chosen;
  std::string steps;
  for (const StoredCheckpoint& one : recorded) {
    if (!one.is_complete || one.is_pruned) continue;
    steps += concat(steps.empty() ? "" : ", ", one.step);
    if (arguments.step ? one.step == arguments.step : is_in_view(one)) chosen.push_back(one);
  }
  std::ranges::reverse(chosen);
  std::ranges::stable_partition(chosen, is_in_view);
  if (!arguments.step && !chosen.empty()) prefer_undiverged_training(chosen);
  if (steps.empty()) {
    throw Error(ErrorKind::not_found,
                "the experiment has no checkpoint here; `waypost show` says what it has");
  }
  if (arguments.is_best)
    throw Error(ErrorKind::not_found, "none of the checkpoints has a score; leave out --best");
  if (!chosen.empty()) return chosen;
  throw Error(ErrorKind::not_found,
              arguments.step
                  ? concat("there is no checkpoint at step ", *arguments.step, ", only at ", steps)
                  : concat("the last launch saved no checkpoint; --step takes one of an earlier ",
                           "launch, at ", steps));
}

/// Returns the number of bytes that it has copied.
std::uint64_t copy_shard(const StoredCheckpoint::Shard& shard, const Path& folder, bool is_whole,
                         bool may_link) {
  std::uint64_t copied = 0;
  for (const store::ManifestEntry& entry :
       store::read_manifest(shard.path, shard.record.manifest_hash)) {
    if (!is_whole && std::ranges::count(trainer::resume_files, entry.relative_path.native()) > 0)
      continue;
    const Path target = store::safe_join(folder, entry.relative_path);
    store::make_folders(target.parent_path());
    copied += entry.digest.bytes;
    if (may_link && ::link((shard.path / entry.relative_path).c_str(), target.c_str()) == 0)
      continue;
    store::TempFile copy(target.parent_path());
    copy.file().restrict_to(shard.path / entry.relative_path);
    store::for_each_block(shard.path / entry.relative_path,
                          [&](std::string_view bytes) { copy.append(bytes); });
    copy.rename_to(target);
    store::verify_file(target, entry.digest);
  }
  return copied;
}

}  // namespace

StoredCheckpoint choose_checkpoint(const store::Experiment& experiment,
                                   const CheckpointArguments& arguments) {
  const std::vector<StoredCheckpoint> newest_first = candidates(experiment, arguments);
  for (const StoredCheckpoint& one : newest_first | std::views::take(newest_first.size() - 1)) {
    try {
      store::verify_checkpoint(one);
      return one;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged) throw;
      print_error(concat("skipping the checkpoint at step ", one.step, ": ", error.what()));
    }
  }
  store::verify_checkpoint(newest_first.back());
  return newest_first.back();
}

std::uint64_t copy_checkpoint(const StoredCheckpoint& checkpoint, const Path& folder,
                              CopyOptions options) {
  std::uint64_t bytes = 0;
  // The trainer's result is whole in its first shard, and the others have only optimizer state.
  const StoredCheckpoint::Shard& first = checkpoint.shards.front();
  const bool is_trainers = store::is_present(first.path / trainer::state_document);
  for (const StoredCheckpoint::Shard& shard : checkpoint.shards) {
    const bool is_at_top = &shard == &first && (is_trainers || checkpoint.shards.size() == 1);
    bytes += copy_shard(shard, is_at_top ? folder : folder / concat("rank", shard.attempt->rank),
                        options.with_optimizer || !is_trainers, options.may_link);
  }
  return bytes;
}

Path output_folder(const std::string& output) {
  Path target = std::filesystem::weakly_canonical(std::filesystem::absolute(output));
  if (!target.has_filename()) target = target.parent_path();
  if (store::is_present(target) &&
      (!std::filesystem::is_directory(target) || !store::list_folder(target).empty())) {
    throw Error(ErrorKind::exists, concat(target, " already exists; name a new or empty folder"));
  }
  return target;
}

int take_checkpoint(const std::string& store_path, const TakeArguments& arguments) {
  const store::Store store = existing_store(store_path);
  const store::Experiment experiment(store.folder_of(store.resolve(arguments.checkpoint.key)));
  const Path target = output_folder(arguments.output);
  const StoredCheckpoint checkpoint = choose_checkpoint(experiment, arguments.checkpoint);
  unwind_at_signals();
  // The folder is filled under a temporary name, so that it appears whole or not at all.
  const store::TempFolder temp(target.parent_path());
  const std::uint64_t bytes =
      copy_checkpoint(checkpoint, temp.path(), {.with_optimizer = arguments.with_optimizer});
  store::rename_synced(temp.path(), target);
  print_line(
      concat("step ", checkpoint.step, " (", store::format_bytes(bytes), ") is in ", target));
  return exit_ok;
}

}  // namespace waypost::cli
