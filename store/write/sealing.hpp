// Moves records from one file to another: sealing turns a journal into databases, and merging joins
// small databases. Both publish the new file durably before they remove the old one. A crash in
// between leaves the records in both, which is harmless, since readers count each record once.
#pragma once

#include <span>
#include <string>

#include "store/base/files.hpp"
#include "store/base/range_set.hpp"

namespace waypost::store {

/// Replaces a journal by sealed databases, one for about every `journal_bytes_max`. The caller must
/// know that nobody will write to the journal again. A journal that is damaged, or lacks any of the
/// records in `expected`, throws `damaged` and stays.
void seal_journal(const Path& journal, const RangeSet& expected = {});

/// Replaces the databases `names` in `folder` by one that holds all of their records. It is safe
/// beside readers and other merges. A damaged input throws `damaged` before anything changes.
void merge_databases(const Path& folder, std::span<const std::string> names);

}  // namespace waypost::store
