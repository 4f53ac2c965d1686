#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/base/hash.hpp"

namespace waypost::store {

/// Where a file's bytes are: in a file of their own, or inside a bundle and across its parts.
class FileExtents {
 public:
  FileExtents() = default;
  FileExtents(Path file, std::uint64_t bytes) { append(std::move(file), bytes); }

  /// Adds the first `bytes` of a file at the end.
  void append(Path file, std::uint64_t bytes);
  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// What there is of that range.
  [[nodiscard]] FileExtents slice(std::uint64_t offset, std::uint64_t bytes) const;
  /// For messages.
  [[nodiscard]] Path file() const { return extents_.empty() ? Path() : extents_.front().file; }

  // These throw `damaged` if a file is shorter than it was.
  void for_each_block(const std::function<void(std::string_view)>& on_block) const;
  [[nodiscard]] std::string read_all() const;
  /// Shows each block to `on_block`, and then throws `damaged` unless they had this digest.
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

/// Reads a content from its start. The content must outlive it.
class FileExtentsReader {
 public:
  explicit FileExtentsReader(const FileExtents& content) : content_(&content) {}

  /// Returns how many bytes came, which is 0 only at the end.
  std::size_t read(char* into, std::size_t count);

 private:
  const FileExtents* content_;
  std::size_t next_extent_ = 0;
  std::optional<File> file_;
  std::uint64_t left_in_extent_ = 0;
};

[[noreturn]] void throw_hash_mismatch(const Path& file);

}  // namespace waypost::store
