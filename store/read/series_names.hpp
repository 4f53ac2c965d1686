// What every reader calls a series, which series a name that a user types means, and what to
// suggest for a name that means none. The commands, the viewer and the Python and C++ readers all
// use these rules. The viewer's page repeats the lookup in tools/ui/assets/names.js, so change
// both.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "store/read/history.hpp"

namespace waypost::store {

/// Returns `context/name`, or the name alone if there is no context.
std::string label_of(const SeriesKey& key);

/// Returns a name such as `rank1/val/loss`.
std::string with_rank(std::string_view name, int rank);

/// Whether the series measures the machine. Readers leave such a series out unless it is asked for.
inline bool is_system_metric(const SeriesKey& key) { return key.name.starts_with("sys."); }

/// A series with the name under which users see it.
struct NamedSeries {
  SeriesKey key;
  /// The label, which all ranks share. If two series of the experiment would have one label, as
  /// `val/loss` and `loss` in the context `val` do, each is `name@context` instead.
  std::string name;
};

/// Names every series, in the order of `History::series`.
std::vector<NamedSeries> named_series(const History& history);

/// Finds what one name means in several experiments, so that it means the same in all of them. Call
/// `consider` for each experiment, then `require`, and then `find` for each.
///
/// The name is a series' own or `name@context`, with or without a rank before it. If no experiment
/// has such a series, it may be a name without its context, provided that only one context has it.
/// `Series` is any type with the members of `NamedSeries`.
class SeriesLookup {
 public:
  explicit SeriesLookup(std::string text, std::optional<int> rank = {});

  /// Takes in one experiment's series. Returns true if that changes what the name means, so that
  /// earlier results of `find` are void.
  template <typename Series>
  bool consider(const std::vector<Series>& all) {
    const Fit best = best_fit(all);
    std::set<std::string> names;
    for (const Series& one : all) {
      if (best == Fit::none && !is_known()) seen_.insert(one.name);
      if (best != Fit::none && fit_of(one.key, one.name) == best)
        names.insert(best == Fit::without_context ? label_of(one.key) : one.name);
    }
    return record_fit(best, std::move(names));
  }

  /// Whether the name fits any series that was considered.
  [[nodiscard]] bool is_known() const { return has_full_name_ || !meanings_.empty(); }
  /// The names that were considered before one fitted.
  [[nodiscard]] const std::set<std::string>& seen() const { return seen_; }
  /// Throws `not_found` with a suggestion if nothing fits, and `invalid` if several series do.
  void require() const;

  /// Returns the series that the name means in an experiment that was considered, lowest rank
  /// first.
  template <typename Series>
  [[nodiscard]] std::vector<const Series*> find(const std::vector<Series>& all) const {
    const Fit best = best_fit(all);
    std::vector<const Series*> found;
    if (best == Fit::none || (best == Fit::without_context && has_full_name_)) return found;
    for (const Series& one : all) {
      if (fit_of(one.key, one.name) == best) found.push_back(&one);
    }
    return found;
  }

 private:
  /// How well the name fits a series, from the worst to the best.
  enum class Fit : std::uint8_t { none, without_context, other_spelling, own_name };

  template <typename Series>
  [[nodiscard]] Fit best_fit(const std::vector<Series>& all) const {
    Fit best = Fit::none;
    for (const Series& one : all) best = std::max(best, fit_of(one.key, one.name));
    return best;
  }
  [[nodiscard]] Fit fit_of(const SeriesKey& key, const std::string& name) const;
  /// Takes in one experiment's best fit and the names that have it. Returns what `consider` does.
  bool record_fit(Fit fit, std::set<std::string> names);

  std::string text_;
  std::optional<int> rank_;
  bool has_full_name_ = false;
  /// The series that the name may mean. It is ambiguous if there are several.
  std::set<std::string> meanings_;
  std::set<std::string> seen_;
};

/// Returns the series that a name means in one experiment. Without a rank, it is that of the lowest
/// rank. A `context` that is given must be the series' own. Throws as `SeriesLookup::require` does.
SeriesKey find_series(const History& history, std::string_view name,
                      std::optional<std::string_view> context, std::optional<int> rank);

enum class Better : std::uint8_t { lower, higher };

/// Returns which values of a metric are the better ones, if the words of its name leave no doubt.
std::optional<Better> direction_of(std::string_view name);

/// Returns the part of a map or a list that a dotted name such as `layers.1.width` leads to, or
/// null.
const Json* find_nested(const Json& value, std::string_view dotted_name);

/// Returns the end of a message about a name that is none of `known`, such as "; did you mean
/// 'loss'?". It lists the first few names if none is similar, and is empty if `known` is.
std::string suggestion_for(std::string_view name, const std::set<std::string>& known);

}  // namespace waypost::store
