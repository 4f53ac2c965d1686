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
    for (const PackageEntry& member : package.members) {
      const Path file = folder / member.path;
      const auto kind = kind_of_entry(member.path);
      if (kind == Kind::database) DatabaseReader(file).read_whole();
      if (kind == Kind::note) read_bundle_sidecar(file);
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

/// What the store has of the experiment already.
class Resident {
 public:
  explicit Resident(const Path& folder) : experiment_(folder) {
    for (const LoggedFile& file : logged_files(experiment_)) expected_[file.path] = file.digest;
    for (const StoredCheckpoint& checkpoint : list_checkpoints(experiment_)) {
      for (const StoredCheckpoint::Shard& shard : checkpoint.shards) {
        if (checkpoint.is_pruned && checkpoint.has_successor) pruned_.insert(shard.record.folder);
        if (checkpoint.is_complete) expect_files_of(shard);
      }
    }
  }

  /// A file that is there gives way only to one that the store's own records vouch for.
  [[nodiscard]] bool needs_file(const PackageEntry& member) const {
    const Path relative = member.path;
    if (*relative.begin() == checkpoints_folder && pruned_.contains(*std::next(relative.begin()))) {
      return false;
    }
    const Path file = experiment_.folder() / relative;
    if (!is_present(file)) return true;
    const auto expected = expected_.find(file);
    const bool is_vouched_for =
        is_database(member.path) ||
        (expected != expected_.end() && expected->second.hash == member.digest.hash);
    return is_vouched_for && digest_file(file) != member.digest;
  }

  /// Counts the records that were not there, nor in an earlier call.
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

  [[nodiscard]] bool is_anonymized() const { return experiment_.segments().note().is_anonymized; }
  [[nodiscard]] bool has_problems() const { return !experiment_.problems().empty(); }

  /// Of two creations of one key, every store settles on the same: the first that is no `get`.
  [[nodiscard]] bool prefers_origin(const Path& document) const {
    const auto rank = [](const CreationRecord& origin) {
      return std::tuple(origin.token.empty(), origin.mode == Mode::get, origin.created_ms,
                        origin.token);
    };
    return rank(creation_record_from_json(read_document(document))) < rank(experiment_.origin());
  }

 private:
  void expect_files_of(const StoredCheckpoint::Shard& shard) {
    expected_[shard.path / manifest_name].hash = shard.record.manifest_hash;
    try {
      for (const ManifestEntry& entry : read_manifest(shard.path, shard.record.manifest_hash)) {
        expected_[shard.path / entry.relative_path] = entry.digest;
      }
    } catch (const Error&) {
      return;  // The parcel may have the manifest whole.
    }
  }

  Experiment experiment_;
  std::map<Path, FileDigest> expected_;
  std::set<std::string> pruned_;
  RecordRanges taken_;
};

/// Files come before the manifests and records that speak of them.
std::vector<const PackageEntry*> in_safe_order(const ExperimentPackage& package) {
  std::vector<const PackageEntry*> members;
  members.reserve(package.members.size());
  for (const PackageEntry& member : package.members) members.push_back(&member);
  std::ranges::stable_sort(members, {},
                           [](const PackageEntry* member) { return kind_of_entry(member->path); });
  return members;
}

MergeResult move_in(const ExperimentPackage& package, const Path& staged, const Path& target,
                    Resident& resident) {
  MergeResult merged;
  for (const PackageEntry* member : in_safe_order(package)) {
    const Path file = staged / member->path;
    const auto kind = kind_of_entry(member->path);
    if (!is_present(file)) continue;
    if (kind == Kind::origin ? !resident.prefers_origin(file) : !resident.needs_file(*member)) {
      continue;
    }
    const bool is_repair = is_present(target / member->path);
    if (kind == Kind::database) {
      const std::uint64_t records = resident.take_records(file);
      if (records == 0 && !is_repair && !resident.has_problems()) continue;
      merged.records += records;
    }
    make_folders((target / member->path).parent_path());
    rename_synced(file, target / member->path);
    merged.files += kind == Kind::bulk || (is_repair && kind != Kind::origin) ? 1U : 0U;
  }
  return merged;
}

MergeResult all_of_new(const ExperimentPackage& package, const Path& folder) {
  MergeResult merged{.is_new = true};
  const Experiment experiment(folder);
  for (const Attempt& attempt : experiment.attempts()) merged.records += attempt.records.count();
  for (const PackageEntry& member : package.members) {
    merged.files += kind_of_entry(member.path) == Kind::bulk ? 1U : 0U;
  }
  return merged;
}

MergeResult merge_once(const ExperimentPackage& package, const Path& store, PayloadMode bulk,
                       bool& had_problems) {
  const Path target = store / package.key;
  const TempFolder scratch(store);
  const Path staged = scratch.path() / package.key;
  std::optional<Resident> resident;
  if (is_present(target)) resident.emplace(target);
  if (resident && resident->is_anonymized() != package.is_anonymized()) {
    throw Error(ErrorKind::invalid,
                "one copy of it is anonymized and the other is not, so their names and files "
                "differ; import it into another store");
  }
  for (const PackageEntry& member : package.members) {
    const bool is_bulk = kind_of_entry(member.path) == Kind::bulk;
    if (is_bulk &&
        (bulk == PayloadMode::left_behind || (resident && !resident->needs_file(member)))) {
      continue;
    }
    unpack(member, staged);
  }
  inspect(package, staged);
  if (!resident) {
    if (std::rename(staged.c_str(), target.c_str()) == 0) {
      sync_folder(store);
      return all_of_new(package, target);
    }
    const int code = errno;
    if (!is_present(target)) {
      errno = code;
      throw_system_error("create", target);
    }
    resident.emplace(target);  // Somebody else was first.
  }
  had_problems = resident->has_problems();
  return move_in(package, staged, target, *resident);
}

}  // namespace

MergeResult merge_package(const ExperimentPackage& package, const Path& store, PayloadMode bulk) {
  bool had_problems = false;
  MergeResult merged = merge_once(package, store, bulk, had_problems);
  // Records that have just been repaired may vouch for more files.
  if (had_problems) merged.files += merge_once(package, store, bulk, had_problems).files;
  return merged;
}

}  // namespace waypost::store
