#pragma once

#include <map>
#include <mutex>
#include <string>

#include "store/read/store.hpp"

namespace waypost::ui {

/// Tells pages what has changed among a store's experiments, so that a large list is sent once.
class SummaryFeed {
 public:
  explicit SummaryFeed(const store::Store& store) : store_(&store) {}

  /// JSON: the `generation` to ask with next, the summaries that have `changed` since this one,
  /// the `count` of all, and `failures`. A page that then has more must ask again from 0.
  std::string changes_since(std::uint64_t generation);

 private:
  struct Known {
    std::uint64_t checksum = 0;
    std::uint64_t changed_in = 0;
    std::uint64_t seen_in = 0;
  };

  const store::Store* store_;
  std::mutex mutex_;
  std::uint64_t generation_ = 0;
  std::map<std::string, Known> known_;
};

}  // namespace waypost::ui
