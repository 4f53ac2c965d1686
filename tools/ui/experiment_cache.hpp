// Keeps the viewer's most recently used experiments open, because a page of charts asks for each
// experiment many times.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <unordered_map>

#include "store/base/mutex.hpp"
#include "store/read/logged_files.hpp"
#include "tools/query/compare/curves.hpp"

namespace waypost::ui {

/// Finds an experiment's logged files by their content, reading each file's event only once.
class FilesByHash {
 public:
  /// Returns the first stored file with this hash. Every call must be given the same experiment.
  std::optional<store::LoggedFile> find(const store::Experiment& experiment,
                                        const std::string& hash);

 private:
  store::RecordRanges indexed_;
  /// The attempt's id and the record's number, by hash.
  std::unordered_map<std::string, std::pair<std::string, std::uint64_t>> records_;
};

/// Keeps an experiment's last few curves, so that regrouping reads no points.
class RecentCurves {
 public:
  /// Returns what `query::read_curve` does. Every call must be given the same experiment.
  query::RunCurve read(store::Experiment& experiment, const std::string& name,
                       const query::CurveRequest& request);

 private:
  /// The records that the curves were read from.
  store::RecordRanges records_;
  /// Each has its request as text. The most recently read comes first.
  std::list<std::pair<std::string, query::RunCurve>> curves_;
};

/// What is kept beside an open experiment.
struct DerivedData {
  FilesByHash files;
  RecentCurves curves;
};

/// Holds up to 256 experiments, with their files closed between calls. Any thread may call it.
class ExperimentCache {
 public:
  /// Calls `use` with the experiment, which is first refreshed. Calls for one experiment take
  /// turns, and `use` must not keep the reference. Throws what opening throws.
  void with(const Path& folder, const std::function<void(store::Experiment&, DerivedData&)>& use);

 private:
  struct Slot {
    Path folder;
    store::Mutex mutex;
    std::optional<store::Experiment> experiment GUARDED_BY(mutex);
    DerivedData derived GUARDED_BY(mutex);
    std::chrono::steady_clock::time_point read_at GUARDED_BY(mutex);
  };

  /// Finds or adds the folder's slot. A slot that is evicted lasts until its last call ends.
  std::shared_ptr<Slot> slot_for(const Path& folder);

  store::Mutex mutex_;
  /// The most recently used slot comes first.
  std::list<std::shared_ptr<Slot>> slots_ GUARDED_BY(mutex_);
};

}  // namespace waypost::ui
