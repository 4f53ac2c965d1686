// The format of torchtune's `DiskLogger`, whose lines are like `Step 1 | loss:2.3 lr:1e-05`. It is
// the smallest format, and so the one to copy for a new format of text.
#pragma once

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// Returns the file as a log if it has such lines. `head` is the file's `head_of`. A file that was
/// found in a folder must begin with one.
std::optional<SourceLog> as_torchtune_log(const Path& file, std::string_view head,
                                          const TableHints& hints, DiscoveredBy discovery);

}  // namespace waypost::store::imports
