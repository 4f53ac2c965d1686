#include "store/index/store_monitor.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "store/base/clock.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"

namespace waypost::store {
namespace {

/// A journal that has not grown for this long is unlikely to have a writer.
constexpr StoreMonitor::Time journal_quiet_max = 3 * heartbeat_interval;
constexpr std::chrono::seconds listing_interval_max{60};
constexpr double sweep_credit_max = 1000;

/// Returns a hash that changes when a name is added to the folder or removed from it.
std::uint64_t attributes_of_folder(const Path& folder) {
  struct stat status{};
  ::stat(folder.c_str(), &status);
  const std::array<std::int64_t, 4> times{status.st_ctim.tv_sec, status.st_ctim.tv_nsec,
                                          status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  return checksum({reinterpret_cast<const char*>(times.data()), sizeof times});
}

/// Returns the time since the last write to any of the journals, going by the file's own time.
StoreMonitor::Time age_of_newest(const std::vector<FolderScan::Journal>& journals) {
  std::int64_t newest_ms = 0;
  for (const FolderScan::Journal& one : journals) newest_ms = std::max(newest_ms, one.modified_ms);
  return std::max(age_of(newest_ms), StoreMonitor::Time(0));
}

}  // namespace

void StoreMonitor::list_if_due(Time now, std::vector<std::string>& changed) {
  // NFS answers `stat` from its cache for up to a minute, unless the folder was just opened.
  const int root = ::open(store_->root().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (root >= 0) ::close(root);
  const std::uint64_t attributes = attributes_of_folder(store_->root());
  if (std::exchange(root_attributes_, attributes) != attributes)
    listing_due_ = root_changed_at_ = now;
  if (now < listing_due_) return;
  std::vector<std::string> keys = options_.keys.empty() ? store_->keys() : options_.keys;
  if (!options_.keys.empty()) {
    std::erase_if(keys, [&](const std::string& key) { return !store_->has(key); });
    std::ranges::sort(keys);
  }
  // A folder's times may be too coarse to show a second change, so the listing is repeated.
  listing_due_ = now + std::min<Time>(now - root_changed_at_, listing_interval_max);
  auto known = entries_.begin();
  const auto drop_known = [&] {
    changed.push_back(known->first);
    known = entries_.erase(known);
  };
  for (const std::string& key : keys) {
    while (known != entries_.end() && known->first < key) drop_known();
    known = std::next(entries_.try_emplace(known, key, Entry{.hint_slot = hint_slot_of(key)}));
  }
  while (known != entries_.end()) drop_known();
}

StoreMonitor::Time StoreMonitor::next_due(const Entry& entry, Time now) const {
  const Time quiet = now - entry.changed_at;
  if (!entry.journals.empty() && quiet < journal_quiet_max) return now;
  const std::chrono::duration<double> quick_round(static_cast<double>(entries_.size()) /
                                                  quick_sweep_.calls_a_second);
  return entry.was_change_hinted || quiet > quick_round ? Time::max() : now + quiet;
}

int StoreMonitor::examine(Entries::value_type& named, Time now, bool is_hinted,
                          std::vector<std::string>& changed) {
  auto& [key, entry] = named;
  const Path folder = store_->folder_of(key);
  entry.folder_attributes = attributes_of_folder(folder);
  FolderScan scan = scan_folder(folder, options_.ledgers);
  if (options_.extra_stamp_of) scan.stamp += options_.extra_stamp_of(key);
  entry.journals = std::move(scan.journals);
  if (std::exchange(entry.stamp, scan.stamp) != scan.stamp) {
    changed.push_back(key);
    entry.changed_at = polled_at_ ? now : now - age_of_newest(entry.journals);
    entry.was_change_hinted = is_hinted || !polled_at_;
  }
  entry.due = next_due(entry, now);
  return scan.calls + 1;
}

bool StoreMonitor::has_same_attributes(const Entries::value_type& named) const {
  const Path folder = store_->folder_of(named.first);
  return attributes_of_folder(folder) == named.second.folder_attributes &&
         std::ranges::all_of(named.second.journals, [&](const FolderScan::Journal& journal) {
           struct stat status{};
           ::stat((folder / journal.name).c_str(), &status);
           return status.st_size == journal.bytes;
         });
}

void StoreMonitor::advance(Sweep& sweep, Time elapsed,
                           const std::function<int(Entries::value_type&)>& visit) {
  sweep.credit += sweep.calls_a_second * std::chrono::duration<double>(elapsed).count();
  auto next = entries_.upper_bound(sweep.position);
  for (std::size_t left = entries_.size(); left > 0 && sweep.credit > 0; --left, ++next) {
    if (next == entries_.end()) next = entries_.begin();
    sweep.credit -= visit(*next);
    sweep.position = next->first;
  }
  sweep.credit = std::min(sweep.credit, sweep_credit_max);
}

std::vector<std::string> StoreMonitor::poll(Time now) {
  std::vector<std::string> changed;
  list_if_due(now, changed);
  const ChangeHints earlier = std::exchange(hints_, read_change_hints(store_->root()));
  for (Entries::value_type& named : entries_) {
    const std::size_t slot = named.second.hint_slot;
    const bool is_hinted = hints_.at(slot) != earlier.at(slot);
    if (is_hinted || now >= named.second.due) examine(named, now, is_hinted, changed);
  }
  if (polled_at_) {
    advance(quick_sweep_, now - *polled_at_, [&](Entries::value_type& named) {
      // Stamps that find a change cost no credit, since that work is in proportion to the changes.
      if (!has_same_attributes(named)) examine(named, now, false, changed);
      return 1 + static_cast<int>(named.second.journals.size());
    });
    advance(slow_sweep_, now - *polled_at_,
            [&](Entries::value_type& named) { return examine(named, now, false, changed); });
  }
  polled_at_ = now;
  std::ranges::sort(changed);
  changed.erase(std::ranges::unique(changed).begin(), changed.end());
  return changed;
}

std::vector<std::string> StoreMonitor::poll_all(Time now) {
  listing_due_ = now;
  for (auto& [key, entry] : entries_) entry.due = now;
  return poll(now);
}

}  // namespace waypost::store
