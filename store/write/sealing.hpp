#pragma once

#include <span>
#include <string>

#include "store/base/files.hpp"
#include "store/base/range_set.hpp"

// Records move to another file only by publishing that file first, and dropping the old one after.
namespace waypost::store {

/// Replaces a journal that nobody will write to again by sealed databases, one for about every
/// `journal_bytes_max`. A journal that is damaged or lacks any of `expected` throws `damaged`, and
/// stays.
void seal_journal(const Path& journal, const RangeSet& expected = {});

/// Replaces these databases in `folder` by one that holds all of their records. It is safe beside
/// readers and other merges. A damaged input throws `damaged` before anything changes.
void merge_databases(const Path& folder, std::span<const std::string> names);

}  // namespace waypost::store
