#include "store/gc/hard_links.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/read/artifacts.hpp"

namespace waypost::store {
namespace {

/// A smaller file saves too little to be worth the calls, or the loss of a spare copy.
constexpr std::uint64_t linked_bytes_min = 256 * kibibyte;

struct Duplicate {
  Path file;
  Path original;
  FileDigest digest;
};

/// Whether these are two files, and one could stand for the other without showing it to anyone new
/// or counting against another user's quota.
bool can_share(const Path& file, const Path& original) {
  constexpr mode_t write_bits = S_IWUSR | S_IWGRP | S_IWOTH;
  struct stat one{};
  struct stat other{};
  return ::lstat(file.c_str(), &one) == 0 && ::lstat(original.c_str(), &other) == 0 &&
         one.st_dev == other.st_dev && one.st_ino != other.st_ino &&
         (one.st_mode | write_bits) == (other.st_mode | write_bits) && one.st_uid == other.st_uid &&
         one.st_gid == other.st_gid && one.st_size == other.st_size;
}

/// The original is checked through the new link, so a damaged one never replaces a sound copy. A
/// crash at any point leaves the file whole, as the one or the other. Returns whether it is linked.
bool replace_by_link(const Duplicate& duplicate, const Path& temporary) {
  if (::link(duplicate.original.c_str(), temporary.c_str()) != 0) return false;
  bool is_linked = false;
  try {
    if (digest_file(temporary) == duplicate.digest) {
      // An artifact's file stays read-only, also if it becomes a link to a checkpoint's.
      using std::filesystem::perms;
      std::error_code unknown;
      if ((status(duplicate.file, unknown).permissions() & perms::owner_write) == perms::none)
        make_read_only(temporary);
      File::open_to_read(temporary).sync();
      rename_synced(temporary, duplicate.file);
      is_linked = true;
    }
  } catch (const Error&) {
    is_linked = false;  // The file has its bytes either way.
  }
  try_remove_tree(temporary);
  return is_linked;
}

bool has_hard_links(const Path& file, const Path& temporary) {
  const bool is_linked = ::link(file.c_str(), temporary.c_str()) == 0;
  try_remove_tree(temporary);
  return is_linked;
}

std::vector<ManifestEntry> entries_or_none(const Path& folder, const std::string& manifest_hash) {
  try {
    return read_manifest(folder, manifest_hash);
  } catch (const Error&) {
    return {};  // `doctor` reports a damaged manifest.
  }
}

void link_all(const std::vector<Duplicate>& duplicates, const Path& temporary) {
  const auto has_failed = [&](const Duplicate& one) {
    return can_share(one.file, one.original) && !replace_by_link(one, temporary);
  };
  if (const auto failures = std::ranges::count_if(duplicates, has_failed); failures > 0) {
    throw Error(ErrorKind::io, concat(failures, " of them stay copies; `waypost doctor` says ",
                                      "whether a checkpoint is damaged"));
  }
}

}  // namespace

void link_to_earlier_checkpoint(const Path& folder, const std::vector<ManifestEntry>& entries,
                                const Path& earlier, const Path& temporary) {
  const auto is_large = [](const ManifestEntry& one) {
    return one.digest.bytes >= linked_bytes_min;
  };
  if (earlier.empty() || std::ranges::none_of(entries, is_large)) return;
  std::map<std::string, Path> originals;
  try {
    const std::string hash = digest_file(earlier / manifest_name).hash;
    for (const auto& [relative, digest] : read_manifest(earlier, hash))
      originals[digest.hash] = earlier / relative;
  } catch (const Error&) {
    return;  // It has been pruned, or is damaged.
  }
  for (const ManifestEntry& entry : entries) {
    const auto original = originals.find(entry.digest.hash);
    const Path file = folder / entry.relative_path;
    if (is_large(entry) && original != originals.end() && can_share(file, original->second))
      replace_by_link({file, original->second, entry.digest}, temporary);
  }
}

std::vector<GcTask> DuplicateFinder::plan(const Experiment& experiment) {
  std::vector<Duplicate> duplicates;
  std::uint64_t bytes = 0;
  const auto add_files_of = [&](const Path& folder, const Path& content, const std::string& hash) {
    for (const auto& [relative, digest] : entries_or_none(folder, hash)) {
      if (digest.bytes < linked_bytes_min) continue;
      const Path file = content / relative;
      const auto [original, is_first] = originals_.emplace(digest.hash, file);
      if (is_first || !can_share(file, original->second)) continue;
      duplicates.push_back({file, original->second, digest});
      bytes += digest.bytes;
    }
  };
  for (const StoredCheckpoint& checkpoint : list_checkpoints(experiment)) {
    if (!checkpoint.is_complete || checkpoint.is_pruned) continue;
    for (const StoredCheckpoint::Shard& shard : checkpoint.shards) {
      if (shard.attempt->is_terminated)
        add_files_of(shard.path, shard.path, shard.record.manifest_hash);
    }
  }
  std::set<std::string> versions;
  for (const ArtifactRecord& made : artifact_records(experiment.history())) {
    if (made.action != ArtifactRecord::Action::made || !made.uri.empty() ||
        !versions.insert(made.folder).second)
      continue;
    const Path folder = artifact_folder(experiment.folder(), made);
    add_files_of(folder, folder / artifact_content_folder, made.manifest_hash);
  }
  const Path temporary = experiment.folder() / temporary_name("link");
  if (duplicates.empty() || !(is_dry_run_ || has_hard_links(duplicates[0].original, temporary)))
    return {};
  return {{concat("link ", pluralize(duplicates.size(), "file"), " to identical ones (",
                  format_bytes(bytes), ")"),
           [duplicates, temporary] { link_all(duplicates, temporary); }}};
}

}  // namespace waypost::store
