#include "store/index/series_index.hpp"

#include <algorithm>
#include <set>

namespace waypost::store {

// In each spelling of a series, its own name is at the start or after a slash, and at the end or
// before an at sign.
std::vector<NamedSeries> SeriesIndex::candidates(std::string_view text) const {
  std::set<std::string_view> names;
  for (std::size_t end = 0; end <= text.size(); ++end) {
    if (end < text.size() && text[end] != '@') continue;
    for (std::size_t start = 0; start <= end; ++start) {
      if (start == 0 || text[start - 1] == '/') names.insert(text.substr(start, end - start));
    }
  }
  std::vector<NamedSeries> found;
  const auto own_name = [](const NamedSeries& one) -> std::string_view { return one.key.name; };
  for (const std::string_view name : names)
    std::ranges::copy(std::ranges::equal_range(all_, name, {}, own_name),
                      std::back_inserter(found));
  return found;
}

std::size_t SeriesIndex::position_of(const SeriesKey& key) const {
  return static_cast<std::size_t>(std::ranges::lower_bound(all_, key, {}, &NamedSeries::key) -
                                  all_.begin());
}

SeriesKey SeriesIndex::find(std::string_view text, std::optional<std::string_view> context,
                            std::optional<int> rank) const {
  std::vector<NamedSeries> few = candidates(text);
  if (context)
    std::erase_if(few, [&](const NamedSeries& one) { return one.key.context != *context; });
  SeriesLookup lookup(std::string(text), rank);
  lookup.consider(few);
  // The error's suggestion needs all names.
  if (!lookup.is_known()) return find_series(*history_, text, context, rank);
  lookup.require();
  return lookup.find(few).front()->key;
}

}  // namespace waypost::store
