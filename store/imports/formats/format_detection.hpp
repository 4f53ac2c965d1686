#pragma once

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// Knows a log by its content, and is empty for any other file. Throws `io`, and `invalid` for
/// text in an encoding that it cannot read.
std::optional<SourceLog> recognize(const Path& file, const TableHints& hints, DiscoveredBy chosen);

/// Such as "TensorBoard". It is the `source` of the attempts that are imported.
std::string_view name_of(Format format);

}  // namespace waypost::store::imports
