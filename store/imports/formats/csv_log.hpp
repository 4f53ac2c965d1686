#pragma once

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// Empty unless it is a CSV file with a header. `head` is its `head_of`.
std::optional<SourceLog> as_table(const Path& file, std::string_view head, const TableHints& hints,
                                  DiscoveredBy chosen);

}  // namespace waypost::store::imports
