#include "store/gc/maintenance.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <waypost/error.hpp>

#include "store/artifacts/versions.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/database_reader.hpp"
#include "store/format/file_names.hpp"
#include "store/format/manifest.hpp"
#include "store/gc/editing.hpp"
#include "store/gc/pruning.hpp"
#include "store/read/artifacts.hpp"
#include "store/read/checkpoints.hpp"
#include "store/read/logged_files.hpp"
#include "store/write/sealing.hpp"

namespace waypost::store {
namespace {

constexpr std::uintmax_t small_database_bytes = 2 * mebibyte;
constexpr std::uintmax_t merge_input_bytes_max = 64 * mebibyte;
constexpr std::string_view deleted_suffix = ".deleted";

GcTask removal(const Path& path, std::string_view what) {
  return {concat("remove ", what, " ", path.filename()), [path] { remove_tree(path); }};
}

bool is_terminated(const Experiment& experiment, std::string_view attempt_id) {
  const Attempt* const attempt = experiment.history().find_attempt(attempt_id);
  return attempt != nullptr && attempt->is_terminated;
}

/// Judges leftovers that have no known owner. Removing a temporary file of a live owner would only
/// make its rename fail, so the clock decides nothing about data.
bool is_old(const Path& path, std::chrono::days age = std::chrono::days(1)) {
  std::error_code gone;
  const auto written = std::filesystem::last_write_time(path, gone);
  return !gone && std::filesystem::file_time_type::clock::now() - written > age;
}

void add_checkpoint_tasks(const Experiment& experiment, std::vector<GcTask>& tasks) {
  const Path folder = experiment.folder() / checkpoints_folder;
  const std::vector<std::string> names = list_folder(folder);
  std::set<std::string> unrecorded(names.begin(), names.end());
  const std::vector<StoredCheckpoint> checkpoints = list_checkpoints(experiment);
  for (std::size_t index = 0; index < checkpoints.size(); ++index) {
    std::vector<Path> present;
    for (const StoredCheckpoint::Shard& shard : checkpoints[index].shards) {
      if (unrecorded.erase(shard.record.folder) > 0) present.push_back(shard.path);
    }
    if (present.empty() || !checkpoints[index].is_pruned || !may_remove_pruned(checkpoints, index))
      continue;
    for (const Path& path : present) tasks.push_back(removal(path, "the pruned checkpoint"));
  }
  for (const std::string& name : unrecorded) {
    if (is_terminated(experiment, owner_of(name)) && !is_present(folder / name / manifest_name))
      tasks.push_back(removal(folder / name, "the unfinished checkpoint"));
  }
}

/// A version's folder with neither a manifest nor a record is what a kill has left.
void add_artifact_tasks(const Experiment& experiment, std::vector<GcTask>& tasks) {
  if (experiment.is_sample() || !experiment.problems().empty()) return;
  std::set<std::string> recorded;
  for (const ArtifactRecord& record : artifact_records(experiment.history()))
    recorded.insert(record.folder);
  const Path folder = experiment.folder() / artifacts_folder;
  for (const std::string& name : list_folder(folder)) {
    if (!recorded.contains(name) && is_terminated(experiment, owner_of(name)) &&
        !is_present(folder / name / manifest_name))
      tasks.push_back(removal(folder / name, "the unfinished artifact"));
  }
}

/// Runs `check`, and adds its error to `problems`, unless that is already there.
template <typename Check>
void collect_failure(std::vector<std::string>& problems, Check check) {
  try {
    check();
  } catch (const Error& error) {
    // A file that has vanished was sealed, merged or pruned by somebody else meanwhile.
    if (error.kind() != ErrorKind::not_found && std::ranges::count(problems, error.what()) == 0) {
      problems.emplace_back(error.what());
    }
  }
}

void check_checkpoints(const Experiment& experiment, std::vector<std::string>& problems) {
  std::map<std::string, std::vector<std::string>> by_folder;
  for (const StoredCheckpoint& checkpoint : list_checkpoints(experiment)) {
    std::vector<std::string> found;
    if (const auto absence = describe_absence(checkpoint)) found.push_back(*absence);
    if (checkpoint.is_complete && !checkpoint.is_pruned && checkpoint.files_left_out.empty())
      collect_failure(found, [&] { verify_checkpoint(checkpoint); });
    if (!found.empty()) by_folder[checkpoint.first().folder] = found;
  }
  if (by_folder.empty()) return;
  // A live run may have pruned them since its records were read.
  const Experiment now(experiment.folder());
  for (const StoredCheckpoint& checkpoint : list_checkpoints(now)) {
    if (!checkpoint.is_pruned)
      std::ranges::copy(by_folder[checkpoint.first().folder], std::back_inserter(problems));
  }
}

void require_ended(const Experiment& experiment, bool trust_silence) {
  for (const Attempt& attempt : experiment.attempts()) {
    if (attempt.is_terminated) continue;
    const bool is_silent =
        attempt.state == State::dead && liveness_of(attempt.start.process) != Liveness::alive;
    if (is_silent && trust_silence) continue;
    throw Error(
        ErrorKind::invalid,
        concat("attempt ", attempt.id, " on ", escape_controls(attempt.start.host),
               " may still be running (last seen at ", format_time(attempt.last_seen_ms), "); ",
               is_silent ? "add --force if you know that it is gone" : "stop it first"));
  }
}

}  // namespace

std::vector<GcTask> plan_seals(const Experiment& experiment, std::optional<int> rank) {
  std::vector<GcTask> tasks;
  for (const SegmentSet::SegmentFile& source : experiment.segment_files()) {
    const Attempt* const owner = experiment.history().find_attempt(owner_of(source.name));
    if (!is_journal(source.name) || owner == nullptr || !owner->is_terminated ||
        rank.value_or(owner->rank) != owner->rank) {
      continue;
    }
    // Sealing reads the journal again, now that its writer is known to be gone.
    tasks.push_back({"seal " + source.name,
                     [path = experiment.folder() / source.name] { seal_journal(path); }});
  }
  return tasks;
}

std::vector<GcTask> plan_recovery(const Experiment& experiment) {
  std::vector<GcTask> tasks = plan_seals(experiment);
  for_each_name(experiment.folder(), [&](std::string_view name) {
    if (!name.ends_with(temporary_suffix)) return;
    const Path path = experiment.folder() / name;
    // An owner that a sample lacks may well be alive.
    const bool has_owner = experiment.history().find_attempt(owner_of(name)) != nullptr;
    if (has_owner ? is_terminated(experiment, owner_of(name))
                  : !experiment.is_sample() && is_old(path))
      tasks.push_back(removal(path, "the temporary file"));
  });
  add_checkpoint_tasks(experiment, tasks);
  add_artifact_tasks(experiment, tasks);
  return tasks;
}

std::vector<GcTask> plan_compaction(const Experiment& experiment) {
  std::vector<GcTask> tasks;
  std::vector<std::string> batch;
  std::uintmax_t batch_bytes = 0;
  const auto close_batch = [&] {
    if (batch.size() > 1) {
      tasks.push_back({concat("merge ", pluralize(batch.size(), "small database")),
                       [folder = experiment.folder(), batch] { merge_databases(folder, batch); }});
    }
    batch.clear();
    batch_bytes = 0;
  };
  for (const SegmentSet::SegmentFile& source : experiment.segment_files()) {
    std::error_code gone;
    const std::uintmax_t bytes =
        std::filesystem::file_size(experiment.folder() / source.name, gone);
    const bool all_are_terminated = std::ranges::all_of(
        source.segment.coverage,
        [&](const auto& entry) { return is_terminated(experiment, entry.first); });
    if (!is_database(source.name) || gone || bytes > small_database_bytes || !all_are_terminated ||
        !source.segment.damage.empty()) {
      continue;
    }
    batch.push_back(source.name);
    batch_bytes += bytes;
    if (batch_bytes > merge_input_bytes_max) close_batch();
  }
  close_batch();
  return tasks;
}

std::vector<GcTask> plan_store_cleanup(const Store& store) {
  std::vector<GcTask> tasks;
  for (const std::string& name : list_folder(store.root())) {
    const Path path = store.root() / name;
    if (!is_key(owner_of(name))) continue;  // The store may be a folder that holds other things.
    if (name.ends_with(deleted_suffix) || (name.ends_with(temporary_suffix) && is_old(path))) {
      tasks.push_back(removal(path, "the leftover folder"));
    }
  }
  // Without its folder in `joins`, a job that is requeued after this long starts a new experiment.
  constexpr std::chrono::days join_lifetime{60};
  for (const std::string& name : list_folder(store.root() / joins_folder)) {
    const Path path = store.root() / joins_folder / name;
    if (is_key(name) && is_old(path, join_lifetime)) {
      tasks.push_back(removal(path, "the old record of a job's key"));
    }
  }
  return tasks;
}

std::vector<StoredCheckpoint> surplus_checkpoints(const Experiment& experiment,
                                                  CheckpointChoice choice) {
  const std::vector<StoredCheckpoint> kept = chosen_checkpoints(experiment, choice);
  if (kept.empty() && choice != CheckpointChoice::none) return {};
  std::vector<StoredCheckpoint> surplus = list_checkpoints(experiment);
  std::erase_if(surplus, [&](const StoredCheckpoint& one) {
    return !one.is_complete || one.is_pruned ||
           std::ranges::count(kept, one.first().folder, [](const StoredCheckpoint& other) {
             return other.first().folder;
           }) > 0;
  });
  if (!surplus.empty())
    std::ranges::for_each(kept, [](const auto& one) { verify_checkpoint(one); });
  return surplus;
}

GcTask plan_pruning(const Experiment& experiment, const std::vector<StoredCheckpoint>& checkpoints,
                    const std::vector<FileDigest>& files, bool trust_silence) {
  require_ended(experiment, trust_silence);
  PruneEvent event;
  std::uint64_t bytes = 0;
  for (const StoredCheckpoint& one : checkpoints) {
    for (const StoredCheckpoint::Shard& shard : one.shards)
      event.folders.push_back(shard.record.folder);
    bytes += one.bytes();
  }
  for (const FileDigest& file : files) {
    event.files.push_back(file.hash);
    bytes += file.bytes;
  }
  const std::string what =
      concat(checkpoints.empty() ? "" : pluralize(checkpoints.size(), "checkpoint"),
             checkpoints.empty() || files.empty() ? "" : " and ",
             files.empty() ? "" : pluralize(files.size(), "logged file"));
  return {concat("prune ", what, " (", format_bytes(bytes), ")"),
          [folder = experiment.folder(), record = MaintenanceRecord(experiment), event] {
            record.write(EventKind::prune, event.encode());
            for (const std::string& name : event.folders) {
              // Without its manifest, whatever a kill leaves is removed by the next `gc`.
              remove_tree(folder / checkpoints_folder / name / manifest_name);
              remove_tree(folder / checkpoints_folder / name);
            }
            for (const std::string& hash : event.files)
              remove_tree(safe_join(folder / files_folder, hash));
          }};
}

GcTask plan_deletion(const Experiment& experiment, bool trust_silence) {
  require_ended(experiment, trust_silence);
  return {"delete the experiment", [folder = experiment.folder()] {
            // Renamed first, so that no reader or resume ever meets half of it.
            const Path renamed = concat(folder, ".", random_hex(8), deleted_suffix);
            if (std::rename(folder.c_str(), renamed.c_str()) != 0)
              throw_system_error("delete", folder);
            remove_tree(renamed);
          }};
}

std::vector<std::string> verify_experiment(Experiment& experiment) {
  std::vector<std::string> problems = experiment.problems();
  for (const SegmentSet::SegmentFile& source : experiment.segment_files()) {
    if (!is_database(source.name) || !source.segment.damage.empty()) continue;
    collect_failure(problems,
                    [&] { DatabaseReader(experiment.folder() / source.name).read_whole(); });
  }
  for (const LoggedFile& file : logged_files(experiment)) {
    if (!file.path.empty() && !file.is_freed)
      collect_failure(problems, [&] { verify_file(file.path, file.digest); });
  }
  check_checkpoints(experiment, problems);
  for (const ArtifactRecord& record : artifact_records(experiment.history())) {
    if (record.action == ArtifactRecord::Action::made &&
        is_present(artifact_folder(experiment.folder(), record))) {
      collect_failure(problems, [&] {
        artifact_entries(experiment.folder(), record);
        if (record.uri.empty()) verify_copy(experiment.folder(), record, Reading::every_file);
      });
    }
  }
  for (const Attempt& attempt : experiment.attempts()) {
    if (attempt.dropped_points == 0) continue;
    problems.push_back(concat("attempt ", attempt.id, " dropped ",
                              pluralize(attempt.dropped_points, "point"),
                              " while the store could not be written"));
  }
  return problems;
}

}  // namespace waypost::store
