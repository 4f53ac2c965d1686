// Says where some bytes lie on disk, without reading them. A logged file may be a file of its own,
// or a range inside a bundle that continues in the bundle's next part. With `FileExtents`, the code
// that copies, checks and uploads it need not know which.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/base/hash.hpp"

namespace waypost::store {

/// A list of byte ranges in files, which read as one sequence. It is cheap to copy, and holds no
/// file open.
class FileExtents {
 public:
  FileExtents() = default;
  FileExtents(Path file, std::uint64_t bytes) { append(std::move(file), bytes); }

  /// Adds the first `bytes` of a file at the end.
  void append(Path file, std::uint64_t bytes);
  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// Returns `bytes` bytes from `offset` on, or fewer if the sequence ends first.
  [[nodiscard]] FileExtents slice(std::uint64_t offset, std::uint64_t bytes) const;
  /// Returns the first file, to be named in a message.
  [[nodiscard]] Path file() const { return extents_.empty() ? Path() : extents_.front().file; }

  /// Reads all the bytes in order. Every function here that reads throws `damaged` if a file is
  /// shorter than its range, and `Interrupted` after Ctrl-C.
  void for_each_block(const std::function<void(std::string_view)>& on_block) const;
  [[nodiscard]] std::string read_all() const;
  /// Passes each block to `on_block`, and then throws `damaged` unless all of them together had
  /// this digest. The caller must not publish what it was given until this returns.
  void verify(const FileDigest& digest,
              const std::function<void(std::string_view)>& on_block = {}) const;

 private:
  friend class FileExtentsReader;

  struct Extent {
    Path file;
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
  };

  std::vector<Extent> extents_;
  std::uint64_t size_ = 0;
};

/// Reads extents from their start, for a caller that pulls bytes, such as an upload. The extents
/// must outlive the reader.
class FileExtentsReader {
 public:
  explicit FileExtentsReader(const FileExtents& content) : content_(&content) {}

  /// Reads up to `count` bytes and returns how many, which is 0 only at the end. Throws as
  /// `FileExtents::for_each_block` does.
  std::size_t read(char* into, std::size_t count);

 private:
  const FileExtents* content_;
  std::size_t next_extent_ = 0;
  std::optional<File> file_;
  std::uint64_t left_in_extent_ = 0;
};

/// Throws `damaged`, saying that the file does not match its hash.
[[noreturn]] void throw_hash_mismatch(const Path& file);

}  // namespace waypost::store
