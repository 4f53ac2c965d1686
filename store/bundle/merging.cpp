#include "store/bundle/merging.hpp"

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>
#include <tuple>

#include <waypost/error.hpp>

#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/database_reader.hpp"
#include "store/format/file_names.hpp"
#include "store/format/manifest.hpp"
#include "store/index/change_hints.hpp"
#include "store/read/artifacts.hpp"
#include "store/read/checkpoints.hpp"
#include "store/read/logged_files.hpp"
#include "store/read/metadata.hpp"

namespace waypost::store {
namespace {

using Kind = PackageEntry::Kind;

/// Reads all that a reader ever will, so that a malformed record cannot get into the store and
/// make a sound experiment unreadable.
void inspect(const ExperimentPackage& package, const Path& folder) {
  try {
    creation_record_from_json(read_document(folder / experiment_document));
    for (const PackageEntry& entry : package.entries) {
      const Path file = folder / entry.path;
      const auto kind = kind_of_entry(entry.path);
      if (kind == Kind::database) DatabaseReader(file).read_whole();
      if (kind == Kind::sidecar) read_bundle_sidecar(file);
      if (kind == Kind::receipt || kind == Kind::manifest) read_document(file);
    }
    const Experiment experiment(folder);
    std::ignore = Metadata(experiment.history());
    logged_files(experiment);
    list_checkpoints(experiment);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(ErrorKind::damaged, concat("its records are malformed: ", error.what()));
  }
}

/// What the store already has of the experiment.
class ExistingExperiment {
 public:
  explicit ExistingExperiment(const Path& folder) : experiment_(folder) {
    for (const LoggedFile& file : logged_files(experiment_)) expected_[file.path] = file.digest;
    for (const ArtifactRecord& record : artifact_records(experiment_.history())) {
      if (record.action != ArtifactRecord::Action::made) continue;
      const Path version = artifact_folder(folder, record);
      expect_files_of(version, version / artifact_content_folder, record.manifest_hash);
    }
    for (const StoredCheckpoint& checkpoint : list_checkpoints(experiment_)) {
      for (const StoredCheckpoint::Shard& shard : checkpoint.shards) {
        if (checkpoint.is_pruned && checkpoint.has_successor) pruned_.insert(shard.record.folder);
        if (checkpoint.is_complete)
          expect_files_of(shard.path, shard.path, shard.record.manifest_hash);
      }
    }
  }

  /// Whether the entry should be moved in. A file that is already there is replaced only by one
  /// whose hash the store's own records, or a database's name, confirm.
  [[nodiscard]] bool needs_file(const PackageEntry& entry) const {
    const Path relative = entry.path;
    if (*relative.begin() == checkpoints_folder && pruned_.contains(*std::next(relative.begin()))) {
      return false;
    }
    const Path file = experiment_.folder() / relative;
    if (!is_present(file)) return true;
    const auto expected = expected_.find(file);
    const bool is_confirmed =
        is_database(entry.path) ||
        (expected != expected_.end() && expected->second.hash == entry.digest.hash);
    return is_confirmed && digest_file(file) != entry.digest;
  }

  /// Returns how many records of `database` are neither in the store nor in an earlier call's.
  std::uint64_t take_records(const Path& database) {
    RecordRanges coverage = DatabaseReader(database).read_index().coverage;
    for (auto& [id, numbers] : coverage) {
      const Attempt* const known = experiment_.history().find_attempt(id);
      if (known != nullptr) numbers.remove(known->records);
      numbers.remove(taken_[id]);
      taken_[id].add(numbers);
    }
    return record_count(coverage);
  }

  [[nodiscard]] bool is_anonymized() const {
    return experiment_.segments().sidecar().is_anonymized;
  }
  [[nodiscard]] bool has_problems() const { return !experiment_.problems().empty(); }

  /// Whether `document` should replace the store's `experiment.json`. Of two creations of one key,
  /// every store must settle on the same, which is the earliest whose mode is not `get`.
  [[nodiscard]] bool prefers_creation_record(const Path& document) const {
    const auto rank = [](const CreationRecord& creation) {
      return std::tuple(creation.token.empty(), creation.mode == Mode::get, creation.created_ms,
                        creation.token);
    };
    return rank(creation_record_from_json(read_document(document))) < rank(experiment_.creation());
  }

 private:
  void expect_files_of(const Path& folder, const Path& content, const std::string& manifest_hash) {
    expected_[folder / manifest_name].hash = manifest_hash;
    try {
      for (const ManifestEntry& entry : read_manifest(folder, manifest_hash)) {
        expected_[content / entry.relative_path] = entry.digest;
      }
    } catch (const Error&) {
      return;  // The package may have the manifest whole.
    }
  }

  Experiment experiment_;
  /// The digests that the store's records give for its files.
  std::map<Path, FileDigest> expected_;
  std::set<std::string> pruned_;
  RecordRanges taken_;
};

/// Renames the staged files that the store needs into the experiment's folder.
MergeResult move_in(const ExperimentPackage& package, const Path& staged, const Path& target,
                    ExistingExperiment& existing) {
  MergeResult merged;
  bool has_moved_any = false;
  // Files come before the manifests and the records that name them, so that neither a reader nor a
  // crash finds a record without its file.
  std::vector<PackageEntry> entries = package.entries;
  std::ranges::stable_sort(entries, {}, [](const auto& one) { return kind_of_entry(one.path); });
  for (const PackageEntry& entry : entries) {
    const Path file = staged / entry.path;
    const auto kind = kind_of_entry(entry.path);
    if (!is_present(file)) continue;
    if (kind == Kind::creation_record ? !existing.prefers_creation_record(file)
                                      : !existing.needs_file(entry)) {
      continue;
    }
    const bool is_repair = is_present(target / entry.path);
    if (kind == Kind::database) {
      const std::uint64_t records = existing.take_records(file);
      // Beside damage, the store's record numbers may promise more than its files can give.
      if (records == 0 && !is_repair && !existing.has_problems()) continue;
      merged.records += records;
    }
    make_folders((target / entry.path).parent_path());
    rename_synced(file, target / entry.path);
    has_moved_any = true;
    merged.files += kind == Kind::payload || (is_repair && kind != Kind::creation_record) ? 1U : 0U;
  }
  if (has_moved_any) leave_change_hint(target);
  return merged;
}

MergeResult all_of_new(const ExperimentPackage& package, const Path& folder) {
  MergeResult merged{.is_new = true};
  const Experiment experiment(folder);
  for (const Attempt& attempt : experiment.attempts()) merged.records += attempt.records.count();
  for (const PackageEntry& entry : package.entries) {
    merged.files += kind_of_entry(entry.path) == Kind::payload ? 1U : 0U;
  }
  return merged;
}

MergeResult merge_once(const ExperimentPackage& package, const Path& store, PayloadMode payload,
                       bool& had_problems) {
  const Path target = store / package.key;
  const TempFolder staging(store);
  const Path staged = staging.path() / package.key;
  std::optional<ExistingExperiment> existing;
  if (is_present(target)) existing.emplace(target);
  if (existing && existing->is_anonymized() != package.is_anonymized()) {
    throw Error(ErrorKind::invalid,
                "one copy of it is anonymized and the other is not, so their names and files "
                "differ; import it into another store");
  }
  for (const PackageEntry& entry : package.entries) {
    const bool is_payload = kind_of_entry(entry.path) == Kind::payload;
    if (is_payload &&
        (payload == PayloadMode::left_behind || (existing && !existing->needs_file(entry)))) {
      continue;
    }
    unpack(entry, staged);
  }
  inspect(package, staged);
  if (!existing) {
    if (std::rename(staged.c_str(), target.c_str()) == 0) {
      sync_folder(store);
      leave_change_hint(target);
      return all_of_new(package, target);
    }
    const int code = errno;
    if (!is_present(target)) {
      errno = code;
      throw_system_error("create", target);
    }
    existing.emplace(target);  // Somebody else was first.
  }
  had_problems = existing->has_problems();
  return move_in(package, staged, target, *existing);
}

}  // namespace

MergeResult merge_package(const ExperimentPackage& package, const Path& store,
                          PayloadMode payload) {
  bool had_problems = false;
  MergeResult merged = merge_once(package, store, payload, had_problems);
  // Records that have just been repaired may confirm more files.
  if (had_problems) merged.files += merge_once(package, store, payload, had_problems).files;
  return merged;
}

}  // namespace waypost::store
