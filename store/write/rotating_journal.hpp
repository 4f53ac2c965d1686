#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "store/base/range_set.hpp"
#include "store/write/journal_file.hpp"

namespace waypost::store {

/// An attempt's journals: the current one, and the full ones that a thread is sealing. A full
/// journal is synced only if the next sync comes before its seal, which spares the disk.
/// All calls come from one thread at a time.
class RotatingJournal {
 public:
  RotatingJournal(Path folder, std::string attempt, bool seals);
  ~RotatingJournal();

  [[nodiscard]] JournalFile& current() const { return *current_; }
  [[nodiscard]] std::shared_ptr<JournalFile> create_next();
  /// Makes `next` current. `last_record` is the last that the outgoing journal was given.
  void advance(std::shared_ptr<JournalFile> next, std::uint64_t last_record);

  /// Syncs the current journal and those that are not sealed yet.
  void sync();
  /// Seals every journal. One that cannot be sealed is synced instead, or this throws.
  void finish(std::uint64_t last_record);
  [[nodiscard]] bool has_lost_records() const;

 private:
  struct Full {
    std::shared_ptr<JournalFile> journal;
    RangeSet records;
  };

  [[nodiscard]] RangeSet current_records(std::uint64_t last_record) const;
  /// Returns whether the journal is gone.
  bool try_seal(const Full& full);
  void seal_in_background();
  void sync_full_journals();
  void stop_sealing();

  const Path folder_;
  const std::string attempt_;
  const bool seals_;
  std::uint64_t created_ = 0;
  std::shared_ptr<JournalFile> current_;
  std::uint64_t current_first_record_ = 1;
  std::atomic<bool> has_lost_records_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  /// Journals leave this when they are sealed or, if that failed, synced.
  std::deque<Full> unsealed_;
  std::size_t seals_tried_ = 0;
  bool stopping_ = false;
  std::thread sealer_;
};

}  // namespace waypost::store
