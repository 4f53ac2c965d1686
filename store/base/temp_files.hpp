// Temporary files and folders, which their destructors remove. Work that must appear whole or not
// at all is prepared in one of these and then renamed. A kill leaves them behind, so they have
// names by which they are found and removed later.
#pragma once

#include <string>

#include "store/base/files.hpp"

namespace waypost::store {

/// Returns `TMPDIR`, or `/tmp` if that is unset.
Path temporary_folder();

/// A new, empty folder, which is removed with all its content unless it has been renamed.
class TempFolder {
 public:
  /// Creates it in `temporary_folder()`, closed to other users. After a kill, the next process
  /// of this user and machine that creates one removes it.
  TempFolder();
  /// Creates it inside a store, from where it can be renamed into place. After a kill, `gc` removes
  /// it.
  explicit TempFolder(const Path& store);
  ~TempFolder() { try_remove_tree(path_); }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  [[nodiscard]] const Path& path() const { return path_; }
  /// Creates an empty folder with this name somewhere inside. Each call gives another folder.
  [[nodiscard]] Path make(std::string_view name) const;

 private:
  Path path_;
};

/// Removes the `TempFile`s that killed processes left in `folder`, with the files whose names
/// extend theirs. A live one holds a lock, and stays.
void remove_abandoned_temp_files(const Path& folder);

/// A new, hidden file in a folder, which is written from start to end through a buffer.
class TempFile {
 public:
  explicit TempFile(const Path& folder);
  ~TempFile() { try_remove_tree(path_); }
  TempFile(const TempFile&) = delete;
  TempFile& operator=(const TempFile&) = delete;

  [[nodiscard]] const Path& path() const { return path_; }
  /// Call `flush` first to read what was appended.
  [[nodiscard]] const File& file() const { return file_; }
  [[nodiscard]] std::uint64_t size() const { return written_ + pending_.size(); }

  void append(std::string_view bytes);
  /// Writes the buffer, without syncing. This and `append` throw `Interrupted` after Ctrl-C.
  void flush();
  /// Syncs the file and renames it to `target` durably, in place of any earlier file of that name.
  /// `target` must be on the same filesystem.
  void rename_to(const Path& target);

 private:
  Path path_;
  File file_;
  std::string pending_;
  std::uint64_t written_ = 0;
};

}  // namespace waypost::store
