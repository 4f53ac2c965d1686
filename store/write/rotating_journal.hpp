// The journals of one attempt: the current one, and the full ones that a thread is sealing.
// `Writer` decides when to move on to the next journal, and this class sees to it that each full
// one ends up sealed or, failing that, synced.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <thread>

#include "store/base/mutex.hpp"
#include "store/base/range_set.hpp"
#include "store/write/journal_file.hpp"

namespace waypost::store {

/// A full journal is synced only if the next sync comes before its seal, which spares the disk.
/// Calls must come from one thread at a time. `mutex_` only orders them with the sealing thread,
/// which starts when the first journal is full.
class RotatingJournal {
 public:
  /// Creates the first journal, or throws. Without `seals`, journals are only ever synced.
  RotatingJournal(Path folder, std::string attempt, bool seals);
  /// Waits for the seals that are pending, and leaves the current journal as it is.
  ~RotatingJournal();

  /// Other threads may call this too, if the caller keeps them from overlapping with `advance`.
  [[nodiscard]] JournalFile& current() const { return *current_; }
  /// Creates the next journal's file, or throws. This is apart from `advance` so that the writer
  /// can wait for the disk without holding its lock.
  [[nodiscard]] std::shared_ptr<JournalFile> create_next();
  /// Makes `next` current, and queues the old journal for sealing. `last_record` is the last record
  /// in the old journal, so that the seal can tell if any is missing. This does no I/O.
  void advance(std::shared_ptr<JournalFile> next, std::uint64_t last_record);

  /// Syncs the current journal and those that are not sealed yet, or throws.
  void sync();
  /// Seals every journal, and syncs those that cannot be sealed. If that fails too, it throws, and
  /// may be called again. Nothing may be appended afterwards.
  void finish(std::uint64_t last_record);
  /// Whether a recovery or a seal found that records which had been written were gone.
  [[nodiscard]] bool has_lost_records() const;

 private:
  struct FullJournal {
    std::shared_ptr<JournalFile> journal;
    RangeSet records;
  };

  [[nodiscard]] RangeSet current_records(std::uint64_t last_record) const;
  /// Returns whether the journal was sealed, and so is gone.
  bool try_seal(const FullJournal& full);
  /// Returns the next journal to seal, or nothing once none is left and the thread is to stop.
  std::optional<FullJournal> wait_for_full_journal() EXCLUDES(mutex_);
  void seal_in_background() EXCLUDES(mutex_);
  void sync_full_journals() EXCLUDES(mutex_);
  /// Lets the thread try the remaining journals, and joins it.
  void stop_sealing() EXCLUDES(mutex_);

  const Path folder_;
  const std::string attempt_;
  const bool seals_;
  std::uint64_t created_ = 0;
  std::shared_ptr<JournalFile> current_;
  std::uint64_t current_first_record_ = 1;
  std::atomic<bool> has_lost_records_ = false;

  Mutex mutex_;
  ConditionVariable changed_;
  /// Oldest first. The first `failed_seals_` could not be sealed, and leave once they are synced.
  /// The others leave when they are sealed.
  std::deque<FullJournal> unsealed_ GUARDED_BY(mutex_);
  std::size_t failed_seals_ GUARDED_BY(mutex_) = 0;
  bool stopping_ GUARDED_BY(mutex_) = false;
  std::thread sealer_;
};

}  // namespace waypost::store
