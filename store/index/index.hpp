#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/index/summary.hpp"
#include "store/read/store.hpp"

namespace waypost::query {

/// Gives the summary of each of the store's experiments, one call at a time and in no order.
/// Returns a sentence for each that cannot be opened.
///
/// Summaries are kept in `$XDG_CACHE_HOME/waypost`, and used again while the experiment's files are
/// unchanged and none of its attempts is running. A cache that is absent, damaged or read-only
/// costs only time.
std::vector<std::string> for_each_summary(const store::Store& store,
                                          const std::function<void(const Summary&)>& use);

/// `Store::resolve`, with names looked up in the index.
std::string resolve(const store::Store& store, const std::string& reference);

}  // namespace waypost::query
