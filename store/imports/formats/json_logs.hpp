#pragma once

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// Empty unless it is Transformers' `trainer_state.json`, JSON Lines, a JSON array of such
/// objects, or a data frame of pandas. `head` is its `head_of`.
std::optional<SourceLog> as_json_log(const Path& file, std::string_view head,
                                     const TableHints& hints, DiscoveredBy chosen);

}  // namespace waypost::store::imports
