// A live run's own view of its experiment. Each checkpoint and resume refreshes it, so that they
// cost what was logged since the last one, and not the whole history.
#pragma once

#include <optional>
#include <utility>

#include "store/base/mutex.hpp"
#include "store/read/experiment.hpp"

namespace waypost::agent {

/// Any thread may call it, but not a forked child. It holds no file open between calls.
class ExperimentView {
 public:
  /// `opened` is the experiment in `folder`, if the caller has already read it.
  ExperimentView(Path folder, std::optional<store::Experiment> opened)
      : folder_(std::move(folder)), experiment_(std::move(opened)) {
    if (experiment_) experiment_->segments().close_files();
  }

  /// Refreshes the sample, and returns `use(experiment)`. Calls take turns. `use` may refresh the
  /// experiment again, and must keep no pointer into it.
  template <typename Use>
  auto with(const store::RankSample& sample, const Use& use) EXCLUDES(mutex_) {
    const store::MutexLock lock(mutex_);
    store::refresh_or_open(experiment_, folder_, sample, store::Values::left_out);
    // If `use` throws, it may have been in a refresh, so the next call opens the experiment anew.
    store::Experiment current = *std::exchange(experiment_, std::nullopt);
    auto result = use(current);
    current.segments().close_files();
    experiment_ = std::move(current);
    return result;
  }

 private:
  Path folder_;
  store::Mutex mutex_;
  std::optional<store::Experiment> experiment_ GUARDED_BY(mutex_);
};

}  // namespace waypost::agent
