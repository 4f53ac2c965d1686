#include "store/write/rotating_journal.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "store/base/threads.hpp"
#include "store/format/file_names.hpp"
#include "store/write/sealing.hpp"

namespace waypost::store {

RotatingJournal::RotatingJournal(Path folder, std::string attempt, bool seals)
    : folder_(std::move(folder)),
      attempt_(std::move(attempt)),
      seals_(seals),
      current_(create_next()) {}

RotatingJournal::~RotatingJournal() { stop_sealing(); }

std::shared_ptr<JournalFile> RotatingJournal::create_next() {
  const std::string name = concat(attempt_, ".", zero_padded(++created_, 4), journal_suffix);
  return std::make_shared<JournalFile>(folder_ / name, attempt_);
}

RangeSet RotatingJournal::current_records(std::uint64_t last_record) const {
  RangeSet records;
  if (last_record >= current_first_record_) records.add({current_first_record_, last_record});
  return records;
}

void RotatingJournal::advance(std::shared_ptr<JournalFile> next, std::uint64_t last_record) {
  const MutexLock lock(mutex_);
  if (current_->has_lost_records()) has_lost_records_ = true;
  // The event that raised the version may still be queued, and will then go into the next journal.
  if (current_->has_newest_version()) next->raise_version();
  unsealed_.push_back({std::exchange(current_, std::move(next)), current_records(last_record)});
  current_first_record_ = last_record + 1;
  if (!sealer_.joinable()) sealer_ = start_thread_without_signals([this] { seal_in_background(); });
  changed_.notify_one();
}

bool RotatingJournal::try_seal(const FullJournal& full) {
  try {
    if (seals_) seal_journal(full.journal->path(), full.records);
    return seals_;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::damaged) has_lost_records_ = true;
  } catch (const std::exception&) {
    return false;
  }
  return false;  // Readers take a journal as it is, and a resume or `gc` seals it later.
}

std::optional<RotatingJournal::FullJournal> RotatingJournal::wait_for_full_journal() {
  const MutexLock lock(mutex_);
  while (!stopping_ && failed_seals_ == unsealed_.size()) changed_.wait(mutex_);
  if (failed_seals_ == unsealed_.size()) return std::nullopt;
  return unsealed_[failed_seals_];
}

void RotatingJournal::seal_in_background() {
  while (const std::optional<FullJournal> full = wait_for_full_journal()) {
    const bool is_sealed = try_seal(*full);
    const MutexLock lock(mutex_);
    if (is_sealed) {
      unsealed_.erase(unsealed_.begin() + static_cast<std::ptrdiff_t>(failed_seals_));
    } else {
      ++failed_seals_;
    }
  }
}

void RotatingJournal::stop_sealing() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (sealer_.joinable()) sealer_.join();
}

void RotatingJournal::sync_full_journals() {
  std::deque<FullJournal> waiting;
  std::size_t given_up = 0;
  {
    const MutexLock lock(mutex_);
    waiting = unsealed_;
    given_up = failed_seals_;
  }
  for (const FullJournal& full : waiting) {
    try {
      full.journal->sync();
      if (full.journal->has_lost_records()) has_lost_records_ = true;
    } catch (const Error& error) {
      // The sealer removes a journal's file just before it takes the journal off the list. A
      // journal that has left the list is sealed, and its failed sync does not matter.
      if (error.kind() == ErrorKind::not_found) {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
      }
      const MutexLock lock(mutex_);
      if (std::ranges::count(unsealed_, full.journal, &FullJournal::journal) > 0) throw;
    }
  }
  const MutexLock lock(mutex_);
  unsealed_.erase(unsealed_.begin(), unsealed_.begin() + static_cast<std::ptrdiff_t>(given_up));
  failed_seals_ -= given_up;
}

void RotatingJournal::sync() {
  sync_full_journals();
  current_->sync();
}

void RotatingJournal::finish(std::uint64_t last_record) {
  // A full journal's seal may fail and leave it to be synced; that must come before the last seal,
  // after which there is no current journal to try again with.
  stop_sealing();
  sync_full_journals();
  // A network filesystem may not show what it has not confirmed.
  if (current_->buffered_bytes() > 0) current_->sync();
  if (!try_seal({current_, current_records(last_record)})) current_->sync();
}

bool RotatingJournal::has_lost_records() const {
  return has_lost_records_ || current_->has_lost_records();
}

}  // namespace waypost::store
