// Tells the viewer's pages which summaries have changed since they last asked, so that a large list
// is sent only once. assets/runs.js is the other end.
#pragma once

#include <map>
#include <string>

#include "store/base/mutex.hpp"
#include "store/index/store.hpp"

namespace waypost::ui {

/// Any thread may call it, and the calls take turns. The store must outlive it.
class SummaryFeed {
 public:
  explicit SummaryFeed(const store::Store& store) : store_(&store) {}

  /// Lists the store, and returns JSON with the summaries that have `changed` since `generation`,
  /// the `generation` to ask with next, the `count` of all experiments, and the `failures`.
  /// Deletions are not listed: a page that holds more than `count` experiments must ask again from
  /// 0.
  std::string changes_since(std::uint64_t generation);

 private:
  /// A summary's checksum, and the generations in which it last changed and was last listed.
  struct Known {
    std::uint64_t checksum = 0;
    std::uint64_t changed_in = 0;
    std::uint64_t seen_in = 0;
  };

  const store::Store* store_;
  store::Mutex mutex_;
  std::uint64_t generation_ GUARDED_BY(mutex_) = 0;
  std::map<std::string, Known> known_ GUARDED_BY(mutex_);
};

}  // namespace waypost::ui
