#pragma once

#include <string>

#include "store/base/files.hpp"

// Files and folders that are removed again, unless they have been renamed.
namespace waypost::store {

/// `TMPDIR`, else `/tmp`.
Path temporary_folder();

class TempFolder {
 public:
  /// In `TMPDIR`, and closed to other users.
  TempFolder();
  /// In a store, where `gc` knows it for a leftover after a kill.
  explicit TempFolder(const Path& store);
  ~TempFolder() { try_remove_tree(path_); }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  [[nodiscard]] const Path& path() const { return path_; }
  /// A new, empty folder with this name, somewhere inside.
  [[nodiscard]] Path make(std::string_view name) const;

 private:
  Path path_;
};

/// Removes the files that killed processes left in `folder` as `TempFile`s.
void remove_abandoned_temp_files(const Path& folder);

/// Written from start to end, through a buffer.
class TempFile {
 public:
  explicit TempFile(const Path& folder);
  ~TempFile() { try_remove_tree(path_); }
  TempFile(const TempFile&) = delete;
  TempFile& operator=(const TempFile&) = delete;

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] const File& file() const { return file_; }
  [[nodiscard]] std::uint64_t size() const { return written_ + pending_.size(); }

  void append(std::string_view bytes);
  void flush();
  void cut_to(std::uint64_t size);
  /// Makes it `target` durably, in place of any earlier file of that name.
  void publish_as(const Path& target);

 private:
  Path path_;
  File file_;
  std::string pending_;
  std::uint64_t written_ = 0;
};

}  // namespace waypost::store
