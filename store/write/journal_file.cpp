#include "store/write/journal_file.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/format/journal_scanner.hpp"

namespace waypost::store {

JournalFile::JournalFile(Path path, std::string owner)
    : path_(std::move(path)), owner_(std::move(owner)), file_(File::create(path_)) {
  try {
    file_.write_at(0, journal_header());
  } catch (const Error&) {
    try_remove_tree(path_);
    throw;
  }
  size_ = journal_header().size();
}

bool JournalFile::try_write_header() noexcept {
  const std::uint32_t version = version_;
  try {
    file_.write_at(0, journal_header(version));
  } catch (const std::exception&) {
    return false;
  }
  written_version_ = version;
  return true;
}

void JournalFile::buffer(std::string records) {
  size_ += records.size();
  buffered_bytes_ += records.size();
  unwritten_bytes_ += records.size();
  buffer_.push_back(std::move(records));
}

void JournalFile::write_buffered() {
  if (needs_recovery_) recover();
  needs_recovery_ = true;
  if (is_header_stale() && !try_write_header()) throw_system_error("write", path_);
  for (; blocks_written_ < buffer_.size(); ++blocks_written_) {
    const std::string& block = buffer_[blocks_written_];
    file_.write_at(size() - unwritten_bytes_, block);
    unwritten_bytes_ -= block.size();
  }
  needs_recovery_ = false;
}

void JournalFile::sync() {
  write_buffered();
  const std::uint64_t target = size();
  if (target == synced_) return;
  needs_recovery_ = true;
  file_.sync();
  if (synced_ == 0) sync_folder(path_.parent_path());
  needs_recovery_ = false;
  synced_ = target;
  buffer_.clear();
  buffered_bytes_ = 0;
  blocks_written_ = 0;
}

void JournalFile::recreate() {
  const File copy = File::create(path_);
  try {
    const std::uint64_t end = size() - buffered_bytes_;
    for (std::uint64_t offset = 0; offset < end; offset += mebibyte) {
      copy.write_at(offset, file_.read_at(offset, std::min<std::uint64_t>(end - offset, mebibyte)));
    }
  } catch (const Error&) {
    try_remove_tree(path_);
    throw;
  }
  synced_ = 0;
}

void JournalFile::recover() {
  if (!is_present(path_)) recreate();
  file_ = File::open_to_write(path_);
  if (synced_ == 0 || has_newest_version()) written_version_ = 0;
  rewrite_appended(size() - buffered_bytes_);
  blocks_written_ = 0;
  unwritten_bytes_ = buffered_bytes_;
}

/// Records of `try_append` are not kept in memory, but the page cache normally still has them. A
/// failed sync marks such pages as clean, so they are read, checked and written again.
void JournalFile::rewrite_appended(std::uint64_t end) {
  const std::uint64_t seed = checksum(owner_);
  for (std::uint64_t offset = std::max<std::uint64_t>(synced_, journal_header().size());
       offset < end;) {
    const std::string window =
        file_.read_at(offset, std::min<std::uint64_t>(end - offset, record_bytes_max));
    std::string_view rest = window;
    for (ParsedRecord parsed = parse_record(rest, seed);
         parsed.outcome == ParsedRecord::Outcome::valid; parsed = parse_record(rest, seed)) {
      rest.remove_prefix(parsed.bytes);
    }
    const std::size_t intact = window.size() - rest.size();
    if (intact == 0) {
      has_lost_records_ = true;
      return;
    }
    file_.write_at(offset, std::string_view(window).substr(0, intact));
    offset += intact;
  }
}

}  // namespace waypost::store
