#include "store/base/file_extents.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/interruption.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store {

void FileExtents::append(Path file, std::uint64_t bytes) {
  extents_.push_back({.file = std::move(file), .bytes = bytes});
  size_ += bytes;
}

FileExtents FileExtents::slice(std::uint64_t offset, std::uint64_t bytes) const {
  FileExtents part;
  for (const Extent& extent : extents_) {
    const std::uint64_t passed = std::min(offset, extent.bytes);
    const std::uint64_t taken = std::min(extent.bytes - passed, bytes - part.size_);
    offset -= passed;
    if (taken > 0) part.extents_.push_back({extent.file, extent.offset + passed, taken});
    part.size_ += taken;
  }
  return part;
}

void FileExtents::for_each_block(const std::function<void(std::string_view)>& on_block) const {
  std::string block(std::min<std::uint64_t>(size_, 256 * kibibyte), '\0');
  FileExtentsReader reader(*this);
  while (const std::size_t got = reader.read(block.data(), block.size())) {
    on_block({block.data(), got});
  }
}

std::string FileExtents::read_all() const {
  std::string bytes;
  for_each_block([&](std::string_view block) { bytes += block; });
  return bytes;
}

void FileExtents::verify(const FileDigest& digest,
                         const std::function<void(std::string_view)>& on_block) const {
  Hasher hasher;
  for_each_block([&](std::string_view block) {
    hasher.add(block);
    if (on_block) on_block(block);
  });
  if (hasher.digest() != digest) throw_hash_mismatch(file());
}

std::size_t FileExtentsReader::read(char* into, std::size_t count) {
  throw_if_interrupted();
  while (left_in_extent_ == 0) {
    if (next_extent_ == content_->extents_.size()) return 0;
    const FileExtents::Extent& extent = content_->extents_[next_extent_++];
    file_ = File::open_to_read(extent.file);
    file_->seek(extent.offset);
    left_in_extent_ = extent.bytes;
  }
  const std::size_t got = file_->read(into, std::min<std::uint64_t>(count, left_in_extent_));
  if (got == 0) {
    throw Error(ErrorKind::damaged,
                concat(content_->extents_[next_extent_ - 1].file, " is damaged: it is cut short"));
  }
  left_in_extent_ -= got;
  return got;
}

void throw_hash_mismatch(const Path& file) {
  throw Error(ErrorKind::damaged, concat(file, " is damaged: it does not match its hash"));
}

}  // namespace waypost::store
