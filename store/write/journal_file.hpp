// The writing end of one journal file, and its recovery from failed writes and syncs.
// rotating_journal.hpp strings these together for a `Writer`, and the uploader's ledger uses one by
// itself.
#pragma once

#include <atomic>
#include <deque>
#include <string>

#include "store/base/files.hpp"
#include "store/format/version.hpp"

namespace waypost::store {

/// Takes encoded records in two ways. `try_append` writes them at once and keeps no copy. `buffer`
/// buffers them in memory until a sync has confirmed them. The caller must not use `try_append`
/// while bytes are buffered.
///
/// After a failure, the next write opens the file again and rewrites all that is not synced, with
/// the same bytes at the same offsets. A failed sync may have dropped those bytes, and NFS reports
/// a full disk only at the sync.
///
/// One thread may call `try_append` while another calls `sync`, unless a sync has failed. No other
/// calls may overlap.
class JournalFile {
 public:
  /// Creates the file with its header, or throws and leaves no file. `owner` is what the checksums
  /// of its records are seeded with.
  JournalFile(Path path, std::string owner);

  /// Writes whole records with one system call. A failure may leave a part of them in the file, so
  /// the same bytes must then be the next that are passed to `buffer`.
  [[nodiscard]] bool try_append(std::string_view record) noexcept {
    const std::uint64_t offset = size_.load(std::memory_order_relaxed);
    if (is_header_stale() && !try_write_header()) [[unlikely]]
      return false;
    if (!file_.try_write_at(offset, record)) return false;
    size_.store(offset + record.size(), std::memory_order_release);
    return true;
  }

  /// A journal begins in the first version of the format, which every release reads. After this
  /// call, the header gets the newest version before any further record is written. The call does
  /// no I/O, and may overlap with any other.
  void raise_version() { version_ = format_version; }
  [[nodiscard]] bool has_newest_version() const { return version_ == format_version; }

  /// Adds whole records to the buffer, without any I/O.
  void buffer(std::string records);
  /// Writes the buffered bytes that are not yet written, and keeps them. Throws `Error`, after
  /// which it may be called again.
  void write_buffered();
  /// Makes everything so far durable, including the file's name, and empties the buffer. Throws
  /// `Error`, after which it may be called again.
  void sync();

  [[nodiscard]] const Path& path() const { return path_; }
  /// The size that the file has once all buffered bytes are written.
  [[nodiscard]] std::uint64_t size() const { return size_.load(std::memory_order_acquire); }
  [[nodiscard]] std::size_t buffered_bytes() const { return buffered_bytes_; }
  /// Whether bytes of `try_append` were gone when a recovery needed to rewrite them.
  [[nodiscard]] bool has_lost_records() const { return has_lost_records_; }

 private:
  [[nodiscard]] bool is_header_stale() const { return written_version_ != version_; }
  [[nodiscard]] bool try_write_header() noexcept;
  /// Copies the file back from the open descriptor, after somebody has removed it.
  void recreate();
  /// Opens the file again, and arranges for all that is not synced to be written again.
  void recover();
  void rewrite_appended(std::uint64_t end);

  Path path_;
  std::string owner_;
  File file_;
  std::atomic<std::uint32_t> version_ = first_format_version;
  /// What the header in the file says, or 0 if it must be written again.
  std::atomic<std::uint32_t> written_version_ = first_format_version;
  std::atomic<std::uint64_t> size_ = 0;
  /// How many bytes are durable. While it is 0, the file's name is not durable either.
  std::uint64_t synced_ = 0;
  /// The last `buffered_bytes_` of the file. The first `blocks_written_` blocks have been written,
  /// and the others hold `unwritten_bytes_`.
  std::deque<std::string> buffer_;
  std::size_t buffered_bytes_ = 0;
  std::size_t blocks_written_ = 0;
  std::uint64_t unwritten_bytes_ = 0;
  /// Is set before each write or sync and cleared after it, so that an exception leaves it set.
  bool needs_recovery_ = false;
  bool has_lost_records_ = false;
};

}  // namespace waypost::store
