#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "uploader/comet/comet_requests.hpp"
#include "uploader/net/client.hpp"

namespace waypost::uploader {

/// What Comet shows of one series. Each shown point vouches for one of ours.
class RemoteSeries {
 public:
  struct Entry {
    std::optional<double> step;
    std::int64_t time_ms = 0;
    std::optional<double> epoch;
    /// Empty for text that is no number.
    std::optional<double> value;
    std::string text;
    enum class Match : std::uint8_t { none, hidden, visible } match = Match::none;
  };

  /// Adds those entries of a reply to `get-metric` that have this context. If the name that was
  /// asked for has the context in it, so do those that have none.
  void add(const RequestResult& answer, const std::string& context, bool name_has_context);

  /// Finds the record's points by step, time and value: all of them, or none.
  bool take(std::span<const store::Point> record, const store::Experiment& experiment);

  enum class Conflict : std::uint8_t { none, equal, different };
  /// What stands at the point's step that no point of the default view accounts for. With
  /// `is_foreign`, only what no point at all does, and another attempt must have logged.
  [[nodiscard]] Conflict rival_of(const store::Point& point, const store::Experiment& experiment,
                                  bool is_foreign) const;

  /// How many entries that no point has taken have the step, time and value of one that was taken.
  [[nodiscard]] std::uint64_t repeats() const;

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  /// Whether Comet answered, and so little that it cannot have thinned it.
  [[nodiscard]] bool is_whole(std::size_t points_kept) const {
    return was_read_ && largest_reply_ < points_kept;
  }

 private:
  /// Sorted by step and time.
  std::vector<Entry> entries_;
  bool was_read_ = true;
  std::size_t largest_reply_ = 0;
};

/// Throws `UploadAborted`.
Task<RemoteSeries> read_series(Client& client, const CometRequests& protocol,
                               store::SeriesKey series);

}  // namespace waypost::uploader
