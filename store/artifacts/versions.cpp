#include "store/artifacts/versions.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/read/artifacts.hpp"
#include "store/read/logged_files.hpp"
#include "store/secrets/file_search.hpp"

namespace waypost::store {
namespace {

/// The stored files that a new version may share: those of the last few versions of its name, and
/// of any version of the same size. Reading every manifest would cost more with each version, so
/// `gc` links the rest.
struct KnownFiles {
  KnownFiles(const FileTree& tree, const VersionPlace& place) {
    constexpr std::size_t versions_max = 4;
    std::vector<const ArtifactVersion*> alike;
    for (const ArtifactVersion& version : std::views::values(place.catalog->versions())) {
      if (version.last().name == place.name || version.last().bytes == tree.bytes)
        alike.push_back(&version);
    }
    std::ranges::sort(alike, std::greater(), [&](const ArtifactVersion* one) {
      return std::pair(one->last().bytes == tree.bytes, one->last().time_ms);
    });
    for (const ArtifactVersion* version : alike | std::views::take(versions_max)) {
      std::ignore =
          std::ranges::any_of(version->made | std::views::reverse, [&](const ArtifactUse& made) {
            return try_to_add(place.experiment.parent_path() / made.key, made.record);
          });
    }
  }

  bool try_to_add(const Path& experiment, const ArtifactRecord& made) {
    if (!made.uri.empty()) return false;
    try {
      const Path content = artifact_folder(experiment, made) / artifact_content_folder;
      for (const auto& [relative, digest] : artifact_entries(experiment, made)) {
        by_hash.emplace(digest.hash, content / relative);
        sizes.insert(digest.bytes);
      }
      return true;
    } catch (const Error&) {
      return false;  // A bundle left it out, or it is damaged.
    }
  }

  std::map<std::string, Path> by_hash;
  std::set<std::uint64_t> sizes;
};

class VersionWriter {
 public:
  /// `folders` are those of the tree, by their relative paths.
  VersionWriter(const FileTree& tree, const std::set<Path>& folders, const VersionPlace& place,
                Path content)
      : tree_(&tree), place_(&place), content_(std::move(content)), known_(tree, place) {
    // The store's own files never change, so one from a checkpoint needs no copy.
    const Path inside = weakly_canonical(tree.root).lexically_relative(
        weakly_canonical(place.experiment.parent_path()));
    is_in_store_ = !inside.empty() && is_key(owner_of(inside.begin()->native()));
    if (tree.is_single_file || is_in_store_) return;
    // A folder sorts before those inside it, so each finds its parent's entry.
    for (const Path& folder : folders)
      strictest_folders_.emplace(folder, stricter_of(tree.root / folder, folder.parent_path()));
  }

  /// Stores one file, and returns its digest and whether it holds a secret. Any thread may call it.
  [[nodiscard]] std::pair<FileDigest, bool> add(const FileTree::Entry& entry,
                                                const CountBytes& count_bytes) const {
    const Path source = tree_->root / entry.relative_path;
    const Path target = content_ / entry.relative_path;
    const Path strictest = stricter_of(source, entry.relative_path.parent_path());
    if (is_in_store_ || known_.sizes.contains(entry.bytes)) {
      const auto found = read(source, nullptr, [&](std::uint64_t /*bytes*/) { count_bytes(0); });
      const auto known = known_.by_hash.find(found.first.hash);
      if ((known != known_.by_hash.end() &&
           try_to_link(known->second, strictest, target, found.first)) ||
          (is_in_store_ && ::link(source.c_str(), target.c_str()) == 0)) {
        make_read_only(target);
        count_bytes(entry.bytes);
        return found;
      }
    }
    const File copy = File::create_read_only(target);
    copy.restrict_to(source);
    if (strictest != source) copy.restrict_to(strictest);
    return read(source, &copy, count_bytes);
  }

 private:
  /// What lies in a private folder is private, whatever its own permissions are.
  [[nodiscard]] Path stricter_of(const Path& path, const Path& relative_folder) const {
    const auto folder = strictest_folders_.find(relative_folder);
    return folder != strictest_folders_.end() && is_more_private(folder->second, path)
               ? folder->second
               : path;
  }

  /// One pass hashes, searches and copies, so the hash is of the bytes that are kept.
  [[nodiscard]] std::pair<FileDigest, bool> read(const Path& source, const File* copy,
                                                 const CountBytes& count_bytes) const {
    Hasher original;
    Hasher masked;
    FileSearch search(*place_->redactor, source);
    std::uint64_t written = 0;
    const auto read_blocks = [&](const BlockSink& take) {
      for_each_block(source, [&](std::string_view block) {
        original.add(block);
        take(block);
      });
    };
    place_->redactor->pass_without_api_keys(read_blocks, [&](std::string_view block) {
      masked.add(block);
      search.add(block);
      if (copy != nullptr) copy->write_at(written, block);
      written += block.size();
      count_bytes(block.size());
    });
    if (masked.digest() != original.digest()) {
      throw Error(ErrorKind::invalid,
                  concat(source, " holds an API key, which must not enter the store; take it out"));
    }
    return {masked.digest(), search.holds_secret()};
  }

  static bool try_to_link(const Path& known, const Path& source, const Path& target,
                          const FileDigest& digest) {
    if (is_more_private(source, known) || is_more_private(known, source) ||
        ::link(known.c_str(), target.c_str()) != 0) {
      return false;
    }
    if (digest_file(target) == digest) return true;
    remove_tree(target);
    return false;
  }

  const FileTree* tree_;
  const VersionPlace* place_;
  Path content_;
  KnownFiles known_;
  bool is_in_store_ = false;
  /// For each folder of the tree, the most private among it and those above it.
  std::map<Path, Path> strictest_folders_;
};

/// Makes the version's folder, and removes it again if `fill` throws.
template <typename Fill>
NewVersion write_version(const FileTree& tree, const VersionPlace& place, const Fill& fill) {
  NewVersion version;
  ArtifactRecord& record = version.record;
  record.folder = concat(place.attempt, ".", random_hex(8));
  const Path folder = artifact_folder(place.experiment, record);
  try {
    make_folders(folder);
    const std::vector<ManifestEntry> entries = fill(folder, version);
    for (std::size_t index = 0; index < entries.size(); ++index) {
      if (entries[index].digest.bytes == tree.entries[index].bytes) continue;
      throw Error(ErrorKind::invalid,
                  concat(tree.root / entries[index].relative_path,
                         " changed while it was read; log it once it is written"));
    }
    const std::string manifest = encode_manifest(entries);
    write_atomically(folder / manifest_name, manifest, folder / temporary_name(place.attempt));
    record.digest = artifact_digest(entries);
    record.manifest_hash = content_hash(manifest);
  } catch (...) {
    try_remove_tree(folder);
    throw;
  }
  record.bytes = tree.bytes;
  record.files = tree.entries.size();
  if (tree.is_single_file) record.single_file = tree.entries.front().relative_path;
  return version;
}

/// Syncing after all is copied lets the filesystem write many small files in one go.
void sync_content(const FileTree& tree, const std::set<Path>& folders, const Path& content) {
  // One call for the whole filesystem also waits for other programs' writes, which pays off only
  // for many files.
  constexpr std::size_t many_files = 1000;
  if (tree.entries.size() >= many_files && filesystem_of(content).is_local) {
    sync_filesystem(content);
    return;
  }
  for_each_in_parallel(tree.entries.size(), tree.bytes, "syncing",
                       [&](std::size_t index, const auto& count) {
                         File::open_to_read(content / tree.entries[index].relative_path).sync();
                         count(tree.entries[index].bytes);
                       });
  for (const Path& folder : folders) sync_folder(content / folder);
}

}  // namespace

void verify_copy(const Path& experiment, const ArtifactRecord& made, Reading reading) {
  const Path folder = artifact_folder(experiment, made);
  const auto committed = last_write_time(folder / manifest_name);
  const std::vector<ManifestEntry> entries = artifact_entries(experiment, made);
  const auto check_one = [&](std::size_t index, const CountBytes& count_bytes) {
    const Path file = folder / artifact_content_folder / entries[index].relative_path;
    std::error_code absent;
    if (reading == Reading::every_file || file_size(file, absent) != entries[index].digest.bytes ||
        last_write_time(file) > committed) {
      verify_file(file, entries[index].digest);
    }
    count_bytes(entries[index].digest.bytes);
  };
  for_each_in_parallel(entries.size(), made.bytes, "checking", check_one);
  // A program that reads the folder would take a file that was added for a part of the version.
  const FileTree found(folder / artifact_content_folder);
  const auto [added, known] = std::ranges::mismatch(
      found.entries, entries, {}, &FileTree::Entry::relative_path, &ManifestEntry::relative_path);
  if (found.entries.size() <= entries.size()) return;
  throw Error(ErrorKind::damaged,
              concat(escape_controls((found.root / added->relative_path).native()),
                     " has been added to the artifact; remove that file"));
}

NewVersion store_version(const FileTree& tree, const VersionPlace& place) {
  return write_version(tree, place, [&](const Path& folder, NewVersion& version) {
    const Path content = folder / artifact_content_folder;
    std::set<Path> folders{Path()};
    for (const FileTree::Entry& entry : tree.entries) {
      for (Path parent = entry.relative_path.parent_path(); folders.insert(parent).second;)
        parent = parent.parent_path();
    }
    for (const Path& one : folders) {
      if (::mkdir((content / one).c_str(), 0777) != 0) throw_system_error("create", content / one);
    }
    const VersionWriter writer(tree, folders, place, content);
    std::vector<ManifestEntry> entries(tree.entries.size());
    std::vector<char> holds_secret(entries.size());
    for_each_in_parallel(entries.size(), tree.bytes, "copying",
                         [&](std::size_t index, const auto& count) {
                           entries[index].relative_path = tree.entries[index].relative_path;
                           std::tie(entries[index].digest, holds_secret[index]) =
                               writer.add(tree.entries[index], count);
                         });
    sync_content(tree, folders, content);
    for (std::size_t index = 0; index < entries.size(); ++index) {
      if (holds_secret[index] == 0) continue;
      version.secret_files.push_back(
          (content / entries[index].relative_path).lexically_relative(place.experiment));
    }
    return entries;
  });
}

NewVersion store_reference(const FileTree& tree, const VersionPlace& place) {
  return write_version(tree, place, [&](const Path& /*folder*/, NewVersion& version) {
    version.record.uri =
        tree.is_single_file ? tree.root / tree.entries.front().relative_path : tree.root;
    version.record.stamp = tree.stamp;
    return hash_tree(tree);
  });
}

std::string changes_of_reference(const Path& experiment, const ArtifactRecord& made) {
  if (!is_present(made.uri)) return concat(escape_controls(made.uri), " is not on this machine");
  const FileTree tree(made.uri);
  if (tree.stamp == made.stamp) return "";
  std::map<Path, FileDigest> recorded;
  for (const auto& [relative, digest] : artifact_entries(experiment, made))
    recorded[relative] = digest;
  const auto describe = [&](const Path& relative, std::string_view what) {
    return concat(escape_controls((tree.root / relative).native()), " has ", what,
                  " since it was logged");
  };
  // Names and sizes show most changes before anything is read.
  std::map<Path, FileDigest> missing = recorded;
  for (const auto& [relative, bytes] : tree.entries) {
    const auto known = missing.extract(relative);
    if (known.empty()) return describe(relative, "been added");
    if (known.mapped().bytes != bytes) return describe(relative, "changed");
  }
  if (!missing.empty()) return describe(missing.begin()->first, "been removed");
  for (const auto& [relative, digest] : hash_tree(tree)) {
    if (recorded.at(relative) != digest) return describe(relative, "changed");
  }
  return "";
}

const ArtifactUse& intact_copy_of(const ArtifactVersion& version, const Store& store) {
  std::vector<const ArtifactUse*> candidates;
  for (const ArtifactUse& made : version.made | std::views::reverse) candidates.push_back(&made);
  std::ranges::stable_partition(candidates,
                                [](const auto* one) { return one->record.uri.empty(); });
  std::string problem = "its files were left out of the bundle; import one that has them";
  std::set<std::string> tried;
  for (const ArtifactUse* made : candidates) {
    const Path experiment = store.folder_of(made->key);
    const ArtifactRecord& record = made->record;
    if (!has_artifact(experiment, record) ||
        !tried.insert(artifact_path(experiment, record)).second)
      continue;
    try {
      if (record.uri.empty()) verify_copy(experiment, record, Reading::changed_files);
      problem = record.uri.empty() ? "" : changes_of_reference(experiment, record);
    } catch (const std::exception& error) {
      problem = error.what();
    }
    if (problem.empty()) return *made;
  }
  throw Error(ErrorKind::damaged, concat(version.last().label(), " cannot be used: ", problem));
}

}  // namespace waypost::store
