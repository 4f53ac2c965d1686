#pragma once

#include "store/imports/log.hpp"

namespace waypost::store::imports {

/// Empty unless it is Transformers' `trainer_state.json`, JSON Lines, or a JSON array of such
/// objects. `head` is its `head_of`.
std::optional<Log> as_json_log(const Path& file, std::string_view head, const TableHints& hints,
                               Chosen chosen);

}  // namespace waypost::store::imports
