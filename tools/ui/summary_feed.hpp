// Tells the viewer's pages which summaries have changed since they last asked, so that a large list
// is sent only once. assets/runs.js is the other end.
//
// A page's first request lists the whole store through the index. Later ones read only the
// experiments that are running, and those that a `StoreMonitor` has found changed.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "store/base/mutex.hpp"
#include "store/index/index.hpp"
#include "store/index/store_monitor.hpp"

namespace waypost::ui {

/// Any thread may call it, and the calls take turns. The store must outlive it.
class SummaryFeed {
 public:
  explicit SummaryFeed(const store::Store& store);

  /// Returns JSON with the summaries that have `changed` since `generation`, the `generation` to
  /// ask with next, the `count` of all experiments, and the `failures`. Deletions are not listed: a
  /// page that holds more than `count` experiments must ask again from 0.
  std::string changes_since(std::uint64_t generation);

 private:
  using Time = store::StoreMonitor::Time;

  /// A summary's checksum, and the generations in which it last changed and was last read.
  struct Known {
    std::uint64_t checksum = 0;
    std::uint64_t changed_in = 0;
    std::uint64_t seen_in = 0;
  };

  /// Attends to what can change without a change to the store's files.
  void recheck_surroundings() REQUIRES(mutex_);
  /// The three functions append to `changed` the summaries that have changed since `generation`.
  void read_all(std::uint64_t generation, std::string& changed) REQUIRES(mutex_);
  void read_one(const std::string& key, std::uint64_t generation, std::string& changed)
      REQUIRES(mutex_);
  void add(const store::Summary& summary, std::uint64_t generation, std::string& changed)
      REQUIRES(mutex_);
  void forget(const std::string& key) REQUIRES(mutex_);

  const store::Store* store_;
  store::Mutex mutex_;
  store::Annotator annotator_ GUARDED_BY(mutex_);
  std::optional<std::string> server_stamp_ GUARDED_BY(mutex_);
  store::StoreMonitor monitor_ GUARDED_BY(mutex_);
  std::uint64_t generation_ GUARDED_BY(mutex_) = 0;
  std::map<std::string, Known> known_ GUARDED_BY(mutex_);
  /// The keys that must be read again. They stay here if a request fails.
  std::set<std::string> stale_ GUARDED_BY(mutex_);
  bool are_all_stale_ GUARDED_BY(mutex_) = true;
  /// The experiments that have a running attempt, which can die without a change to any file. Each
  /// stays open from its second reading on, with its files closed.
  std::map<std::string, std::optional<store::Experiment>> running_ GUARDED_BY(mutex_);
  /// The experiments that could not be read whole. A disk may heal, so they are retried in turn.
  std::set<std::string> doubtful_ GUARDED_BY(mutex_);
  std::string last_retried_ GUARDED_BY(mutex_);
  Time next_recheck_ GUARDED_BY(mutex_) = Time::min();
  std::map<std::string, std::string> failures_ GUARDED_BY(mutex_);
};

}  // namespace waypost::ui
