// What a server shows of one series, and the matching of its entries with the store's points.
// Points have no ids on a server, so they are matched by step, time and value, and each entry
// vouches for at most one point. Reconciliation, `--verify` and `pull` all match this way.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::uploader {

class RemoteSeries {
 public:
  struct Entry {
    std::optional<double> step{};
    std::int64_t time_ms = 0;
    std::optional<double> epoch{};
    /// Empty if `text` is not a number.
    std::optional<double> value{};
    std::string text{};
    /// Whether a point has been matched with the entry, and if so whether it is in the default
    /// view.
    enum class Match : std::uint8_t { none, hidden, visible } match = Match::none;
  };
  /// Gives the form in which the server keeps a point that is text.
  using TextEncoder = std::string (*)(std::string);
  /// Says how a server keeps points, if it does not keep them as they were logged.
  struct Storage {
    /// Returns the point with the step and the value that the server has for it.
    std::function<store::Point(store::Point, const store::Experiment&)> convert;
    /// Points that are equal in step, time and value share one entry.
    bool merges_repeats;
  };

  /// `is_whole` says that the server answered, and that it has not thinned the series.
  RemoteSeries(std::vector<Entry> entries, bool is_whole, TextEncoder encode_text,
               Storage storage = {});

  /// Matches each point of one record with an entry that is still free. Returns false, and matches
  /// none, unless all are found.
  bool match(std::span<const store::Point> record, const store::Experiment& experiment);

  enum class Conflict : std::uint8_t { none, equal, different };
  /// Which entries count as a conflict: only those that match no point here, or also those that
  /// match a hidden point.
  enum class Against : std::uint8_t { peers, peers_and_hidden };
  /// Says whether another launch's entry stands at the point's step, and whether it has the same
  /// value. Match the series' earlier points first.
  [[nodiscard]] Conflict conflict_at(const store::Point& logged,
                                     const store::Experiment& experiment, Against against) const;

  /// Counts the unmatched entries that have the step, time and value of a matched one.
  [[nodiscard]] std::uint64_t repeats() const;
  /// The entries are sorted by step and time.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  /// Only if this is true does a missing entry prove that the server lacks the point.
  [[nodiscard]] bool is_whole() const { return is_whole_; }

 private:
  [[nodiscard]] store::Point as_stored(const store::Point& point,
                                       const store::Experiment& experiment) const;
  [[nodiscard]] bool has_value_of(const Entry& entry, const store::Point& point,
                                  const store::Experiment& experiment, double tolerance) const;

  std::vector<Entry> entries_;
  bool is_whole_;
  TextEncoder encode_text_;
  Storage storage_;
};

}  // namespace waypost::uploader
