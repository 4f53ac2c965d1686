// The CSV format, such as Lightning's `metrics.csv` or a spreadsheet's export. It settles the
// decimal mark and cuts each row into entries, and rows/ does the rest.
#pragma once

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// Returns the file as a log if it is a delimited table with a header. `head` is the file's
/// `head_of`. A file that was found in a folder must have a column of steps or epochs.
std::optional<SourceLog> as_table(const Path& file, std::string_view head, const TableHints& hints,
                                  DiscoveredBy discovery);

}  // namespace waypost::store::imports
