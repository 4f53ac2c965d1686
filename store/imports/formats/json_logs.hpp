// The JSON formats: Transformers' `trainer_state.json`, JSON Lines, an array of objects, and
// pandas' `to_json`. Each yields objects, which flat_object.hpp turns into rows. JSON Lines are
// streamed, and the others are held in memory.
#pragma once

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// Returns the file as a log if it is in one of these formats. `head` is the file's `head_of`. A
/// file that was found in a folder must have steps or epochs, and is never read as a data frame.
std::optional<SourceLog> as_json_log(const Path& file, std::string_view head,
                                     const TableHints& hints, DiscoveredBy discovery);

}  // namespace waypost::store::imports
