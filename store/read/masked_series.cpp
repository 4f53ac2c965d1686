#include "store/read/masked_series.hpp"

#include <algorithm>

namespace waypost::store {

SeriesMasks series_masks_of(const History& history) {
  SeriesMasks masks;
  for (const auto& [key, chunks] : history.series) {
    masks.add(key.name);
    masks.add(key.context);
  }
  for (const HistoryEvent& event : history.events) {
    if (event.kind != EventKind::redact) continue;
    const Json body = RedactEvent::decode(event.body()).new_body;
    if (!body.contains("series")) continue;
    for (const Json& name : body.at("series")) {
      if (name.is_string()) masks.add(name.get<std::string>());
    }
  }
  return masks;
}

SeriesKey masked_key(const SeriesMasks& masks, const SeriesKey& series) {
  return {masks.apply(series.name), masks.apply(series.context), series.rank};
}

void merge_masked_series(History& history) {
  const SeriesMasks masks = series_masks_of(history);
  if (masks.empty()) return;
  for (const auto& [key, chunks] : std::exchange(history.series, {}))
    std::ranges::copy(chunks, std::back_inserter(history.series[masked_key(masks, key)]));
}

}  // namespace waypost::store
