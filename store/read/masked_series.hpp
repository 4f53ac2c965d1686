// Keeps a secret out of the names of an experiment's series. A name that was recorded before its
// secret was known is read under its mask (store/secrets/series_masks.hpp), once the experiment has
// that mask anywhere: as the name of other points, or in a `redact` event.
#pragma once

#include "store/read/history.hpp"
#include "store/secrets/series_masks.hpp"

namespace waypost::store {

/// Returns the masks in the names of the history's series, and in its `redact` events.
SeriesMasks series_masks_of(const History& history);

SeriesKey masked_key(const SeriesMasks& masks, const SeriesKey& series);

/// Moves the chunks of each series that has a mask to the end of the masked series.
void merge_masked_series(History& history);

}  // namespace waypost::store
