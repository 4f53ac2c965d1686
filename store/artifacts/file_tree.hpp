// Lists, hashes and copies the files of an artifact, several at a time.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/format/manifest.hpp"

namespace waypost::store {

inline constexpr std::size_t artifact_files_max = 1'000'000;

/// The files of a user's folder, or one file.
struct FileTree {
  struct Entry {
    Path relative_path;
    std::uint64_t bytes = 0;
  };

  /// Follows symbolic links, as those in Hugging Face's cache. It leaves out `.git`, `.waypost`,
  /// hidden credential files, and the `excluded` names at the top. Throws `not_found`, and
  /// `invalid` if there is no file, if there are too many, or for a special file, a broken link or
  /// a name that is not UTF-8.
  explicit FileTree(const Path& source, const std::vector<std::string>& excluded = {});

  /// The folder that the entries' paths start from. It is absolute.
  Path root;
  bool is_single_file = false;
  /// Sorted by path.
  std::vector<Entry> entries;
  std::uint64_t bytes = 0;
  /// The credential files that were left out, such as `.env`.
  std::vector<Path> credential_files;
  /// A hash of the files' names, sizes, inodes and times, which any write changes.
  std::string stamp;

 private:
  void add(const Path& relative, int depth, const std::vector<std::string>& excluded,
           Hasher& stamps);
};

/// Counts bytes that have been dealt with. Any thread may call it, and it throws to stop the work.
using CountBytes = std::function<void(std::uint64_t)>;

/// Calls `work(index, count_bytes)` for each index below `count`, on up to eight threads, and then
/// rethrows the first failure. On a terminal, work that takes over a second shows how much of
/// `total_bytes` is done, after the words in `doing`.
void for_each_in_parallel(std::size_t count, std::uint64_t total_bytes, std::string_view doing,
                          const std::function<void(std::size_t, const CountBytes&)>& work);

/// Returns the digest of each of the tree's files.
std::vector<ManifestEntry> hash_tree(const FileTree& tree);

/// Copies the files from one folder into another, and checks them. Throws `damaged`.
void copy_entries(const std::vector<ManifestEntry>& entries, const Path& from, const Path& to);

}  // namespace waypost::store
