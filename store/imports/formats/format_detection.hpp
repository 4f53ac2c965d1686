// Decides which format a file has, by asking each reader in this folder in turn. This is the entry
// point of store/imports/formats/.
//
// To add an import format, write its reader in a new file here, with a function that returns a
// `SourceLog` for a file that it knows (torchtune.hpp is a short example). Then give it a value of
// `Format` in source/source_log.hpp, and add it to both functions in format_detection.cpp.
#pragma once

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// Recognizes a log by its content, not by its name, and returns nothing for any other file. Throws
/// `io`, and `invalid` for text in an encoding that cannot be read.
std::optional<SourceLog> recognize(const Path& file, const TableHints& hints, DiscoveredBy chosen);

/// Returns a name such as "TensorBoard". Imported attempts store it as their `source`, so it must
/// not change.
std::string_view name_of(Format format);

}  // namespace waypost::store::imports
