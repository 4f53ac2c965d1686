// Metrics whose values are text. Each is stored as a `text` event, since columns hold only numbers.
// A reader turns those events into frames whose values are hashes of the texts, so that replacing,
// rewinding and uploading treat them like any other point.
#pragma once

#include <string_view>

#include "store/read/history.hpp"

namespace waypost::store {

/// Returns the body of a `text` event. Throws `invalid` for a bad name or context.
Json text_event(std::string_view name, std::string_view text, const Position& position);

/// Fills `history.texts` and `history.text_blocks`. It decodes only the blocks that `known` lacks.
void gather_text_points(History& history, SegmentSet& segments, const TextBlocks& known);

}  // namespace waypost::store
