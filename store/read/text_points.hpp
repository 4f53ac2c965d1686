#pragma once

#include <string_view>

#include "store/read/history.hpp"

// A metric whose value is text is stored as an event, and read as a point like any other.
namespace waypost::store {

/// The body of a `text` event. Throws `invalid` for a bad name.
Json text_event(std::string_view name, std::string_view text, const Position& position);

/// Fills `texts` and `text_sources` from the events, which are in order.
void gather_text_points(History& history);

}  // namespace waypost::store
