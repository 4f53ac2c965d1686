// The index lists a store's experiments without opening each of them. `ls`, `sql`, the viewer,
// Python's `experiments` and the look-up of a name all go through it.
//
// The index is only a cache of summaries, in `$XDG_CACHE_HOME/waypost`. It never writes to the
// store. An entry is used while the experiment's change stamp (store/base/change_stamp.hpp) is the
// same, and an experiment that is running or damaged gets no entry. If the cache is absent, damaged
// or read-only, or if there is no home folder, a listing only takes longer. Any number of processes
// may share the cache, because each file is checksummed and replaced by a rename.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/index/store.hpp"
#include "store/index/summary.hpp"

namespace waypost::store {

/// Lets a higher layer cache something with each summary that the store cannot work out itself. The
/// tools add the upload status this way. Both functions are called on several threads at once.
struct Annotator {
  /// Returns a hash of all that the annotation depends on outside the experiment's folder. A cached
  /// annotation is used only if it was made under the same hash.
  std::function<std::uint64_t(const std::string& key)> stamp_of;
  /// Sets the summary's `annotation`, and returns whether the result may be cached.
  std::function<bool(Experiment&, Summary&)> annotate;
};

/// Calls `use` with the summary of each experiment, at `ScanDepth::chunks`. The calls come one at a
/// time, but from any thread and in no order, and a summary lasts only for its call. Without an
/// `annotator`, the annotations are empty.
///
/// Returns "KEY: REASON" for each experiment that cannot be opened. Throws `io` if the store cannot
/// be listed, or if the process has no file descriptors left.
std::vector<std::string> for_each_summary(const Store& store,
                                          const std::function<void(const Summary&)>& use,
                                          const std::optional<Annotator>& annotator = {});

}  // namespace waypost::store
