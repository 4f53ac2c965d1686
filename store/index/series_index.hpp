// Looks up many names among the series of one experiment. `find_series`
// (store/read/series_names.hpp) goes through all series for each name, so reading each of N metrics
// with it would take N² steps.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "store/read/series_names.hpp"

namespace waypost::store {

/// The history must outlive the index, and must not be refreshed meanwhile.
class SeriesIndex {
 public:
  explicit SeriesIndex(const History& history) : history_(&history), all_(named_series(history)) {}

  [[nodiscard]] const std::vector<NamedSeries>& all() const { return all_; }
  /// Returns a few series, in their order, among which are all that `text` can mean.
  [[nodiscard]] std::vector<NamedSeries> candidates(std::string_view text) const;
  /// Returns the position in `all` of a series that is there.
  [[nodiscard]] std::size_t position_of(const SeriesKey& key) const;
  /// Returns and throws what `find_series` does.
  [[nodiscard]] SeriesKey find(std::string_view text, std::optional<std::string_view> context,
                               std::optional<int> rank) const;

 private:
  const History* history_;
  /// Sorted by key.
  std::vector<NamedSeries> all_;
};

}  // namespace waypost::store
