#pragma once

#include <atomic>
#include <deque>
#include <string>

#include "store/base/files.hpp"

namespace waypost::store {

/// The writing end of one journal. Bytes arrive in one of two ways, never both at once: straight
/// from the logging call, or as blocks that are held in memory until a sync has confirmed them.
///
/// After a failure it opens the file again and rewrites all that is unconfirmed, the same bytes at
/// the same offsets: a failed sync may have dropped them, and NFS reports a full disk only there.
///
/// One thread may call `try_append` while another calls `sync`, unless a sync has failed.
class JournalFile {
 public:
  /// Creates the file, with its header. `owner` is what its records' checksums are seeded with.
  JournalFile(Path path, std::string owner);

  /// After a failure, the same record must be the next to be passed to `hold`.
  [[nodiscard]] bool try_append(std::string_view record) noexcept {
    const std::uint64_t offset = size_.load(std::memory_order_relaxed);
    if (!file_.try_write_at(offset, record)) return false;
    size_.store(offset + record.size(), std::memory_order_release);
    return true;
  }

  void hold(std::string records);
  void write_held();
  /// Makes everything so far durable, the file's name too, and lets go of the held bytes.
  void sync();

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return size_.load(std::memory_order_acquire); }
  [[nodiscard]] std::size_t held_bytes() const { return held_bytes_; }
  /// Appended bytes were gone when they were needed for rewriting.
  [[nodiscard]] bool has_lost_records() const { return has_lost_records_; }

 private:
  /// Somebody has removed the file, and the open descriptor is all that is left of it.
  void recreate();
  void recover();
  void rewrite_appended(std::uint64_t end);

  Path path_;
  std::string owner_;
  File file_;
  std::atomic<std::uint64_t> size_ = 0;
  std::uint64_t synced_ = 0;
  /// The last `held_bytes_` of the file, of which the first `held_written_` blocks are written.
  std::deque<std::string> held_;
  std::size_t held_bytes_ = 0;
  std::size_t held_written_ = 0;
  std::uint64_t unwritten_bytes_ = 0;
  bool needs_recovery_ = false;
  bool has_lost_records_ = false;
};

}  // namespace waypost::store
