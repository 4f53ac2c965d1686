#pragma once

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// Empty unless it has the lines of torchtune's `DiskLogger`: `Step 1 | loss:2.3 lr:1e-05`.
/// `head` is its `head_of`.
std::optional<SourceLog> as_torchtune_log(const Path& file, std::string_view head,
                                          const TableHints& hints, DiscoveredBy chosen);

}  // namespace waypost::store::imports
