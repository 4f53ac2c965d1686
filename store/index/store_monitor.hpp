// Finds the experiments that have changed since the last poll, at a cost that does not grow with
// the number of those that have not. `upload --watch` and the viewer both use it. The kernel's
// notifications would not do, since they miss what other hosts write to a network filesystem.
//
// A change is a new change stamp (store/base/change_stamp.hpp). A poll takes the stamps of:
//
// - new experiments, for which it lists the store when that folder's attributes have changed;
// - those for which a writer has left a hint (change_hints.hpp);
// - those with a journal that has grown lately;
// - at growing intervals, those that changed with no hint, such as a copy that is still arriving;
// - the next few of two sweeps, which together make 60 filesystem calls a second. The quick one
//   asks only for the attributes of a folder and its journals, which change with any new record.
//   The slow one takes whole stamps, and so finds every other change in the end.
//
// In a store of a few experiments, both sweeps cover all of them at each poll.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/base/change_stamp.hpp"
#include "store/index/change_hints.hpp"
#include "store/index/store.hpp"

namespace waypost::store {

/// It is for one thread at a time, and writes nothing. The store must outlive it.
class StoreMonitor {
 public:
  /// A reading of any clock that never goes back.
  using Time = std::chrono::milliseconds;

  struct Options {
    /// The experiments to watch, which need not exist yet. If this is empty, all are watched.
    std::vector<std::string> keys{};
    Ledgers ledgers = Ledgers::included;
    /// Returns a hash of whatever else counts as a part of an experiment.
    std::function<std::uint64_t(const std::string& key)> extra_stamp_of{};
  };

  StoreMonitor(const Store& store, Options options)
      : store_(&store), options_(std::move(options)) {}

  /// Returns the keys of the experiments that were found new, changed or deleted. The first poll
  /// returns all. Read the experiments after this call, so that no write is missed. Throws `io` if
  /// the store cannot be listed, and then the next poll makes up for this one.
  std::vector<std::string> poll(Time now);
  /// Is like `poll`, but takes every experiment's stamp.
  std::vector<std::string> poll_all(Time now);

  /// Whether the experiment was there at the last poll.
  [[nodiscard]] bool has(const std::string& key) const { return entries_.contains(key); }

 private:
  struct Entry {
    std::size_t hint_slot = 0;
    std::optional<std::uint64_t> stamp{};
    /// What the quick sweep compares.
    std::uint64_t folder_attributes = 0;
    std::vector<FolderScan::Journal> journals{};
    Time changed_at{0};
    bool was_change_hinted = false;
    /// When to take the stamp again, even without a sign of change.
    Time due = Time::min();
  };
  using Entries = std::map<std::string, Entry>;

  /// Goes round all experiments, as far at each poll as its share of the calls allows.
  struct Sweep {
    double calls_a_second;
    double credit = 200;
    /// The key that was visited last.
    std::string position{};
  };

  void list_if_due(Time now, std::vector<std::string>& changed);
  /// Takes the stamp, adds the key to `changed` if it is new, and returns the number of calls made.
  int examine(Entries::value_type& named, Time now, bool is_hinted,
              std::vector<std::string>& changed);
  [[nodiscard]] Time next_due(const Entry& entry, Time now) const;
  [[nodiscard]] bool has_same_attributes(const Entries::value_type& named) const;
  /// `visit` returns the number of calls that it made.
  void advance(Sweep& sweep, Time elapsed, const std::function<int(Entries::value_type&)>& visit);

  const Store* store_;
  Options options_;
  Entries entries_;
  ChangeHints hints_{};
  std::optional<Time> polled_at_;
  std::uint64_t root_attributes_ = 0;
  Time root_changed_at_{0};
  Time listing_due_ = Time::min();
  Sweep quick_sweep_{.calls_a_second = 40};
  Sweep slow_sweep_{.calls_a_second = 20};
};

}  // namespace waypost::store
