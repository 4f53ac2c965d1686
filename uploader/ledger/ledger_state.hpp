#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/base/clock.hpp"
#include "store/read/history.hpp"

namespace waypost::uploader {

/// For each series and attempt, the numbers of the records that hold some of its points.
using PointSet = std::map<store::SeriesKey, store::RecordRanges>;

/// Console output has no id on Comet either, so the ledger has it as a series. No metric's name is
/// empty.
inline store::SeriesKey output_series() { return {.name = "", .context = "output"}; }

/// For each thing that is not points, by its id: a fingerprint of what was acknowledged.
using LedgerValues = std::map<std::string, std::string>;

/// The ids of the items that describe the delivery itself.
namespace item {
/// How the experiment came to be on Comet: one of the three values below.
inline constexpr const char* registration = "registration";
/// The project and the workspace that Comet has it in. See `Placement`.
inline constexpr const char* placement = "placement";
/// Comet may have points that the ledger does not know of, if they were logged up to this time.
inline constexpr const char* foreign_reach = "foreign reach";
/// The same, for what this ledger may have sent.
inline constexpr const char* reach = "reach";
/// Set if another ledger has sent so lately that Comet may not show it all yet.
inline constexpr const char* foreign_is_fresh = "foreign is fresh";
/// The marker that this ledger last left on Comet, and another whose sends it has accounted for.
inline constexpr const char* marker = "marker";
inline constexpr const char* absorbed_marker = "absorbed marker";
/// When training was last seen, in the newest copy of it that any ledger has sent from.
inline constexpr const char* newest = "newest";
/// Rises with each handshake.
inline constexpr const char* as_of = "as of";
/// The `as_of` at which acknowledgements were last taken back. Older receipts no longer count.
inline constexpr const char* taken_back = "taken back";
inline constexpr const char* repeated_points = "possible repeats";
inline constexpr const char* repeated_output = "possible repeats of output";
/// Starts the id of each thing that a later write replaces on Comet.
inline constexpr std::string_view detail_prefix = "detail ";
}  // namespace item

inline constexpr const char* registered_by_us = "created";
inline constexpr const char* registered_by_another = "joined";
/// Recorded before the request, so that a key taken by a request with no answer is known as ours.
inline constexpr const char* registration_in_doubt = "in doubt";

/// The `item::foreign_reach` of a sender that may have sent all that was logged until now. Clocks
/// differ, so it has an hour to spare.
inline std::int64_t reach_of_unknown_sender() { return store::now_ms() + 3'600'000; }

enum class DeliveryStatus : std::uint8_t {
  /// About to be sent, or sent with no answer.
  in_doubt,
  /// Comet acknowledged it, or showed it when read back.
  acknowledged,
  /// Comet refused it, also when it was sent with few others or none.
  rejected,
  /// Certainly not on Comet, or to be sent again regardless.
  unsent,
  /// Acknowledged, and yet not on Comet.
  lost,
};

/// What one Comet server has of one experiment, as far as is known here.
class LedgerState {
 public:
  struct Points {
    store::RangeSet acknowledged;
    store::RangeSet in_doubt;
    store::RangeSet rejected;
  };

  [[nodiscard]] const Points& points(const store::SeriesKey& series,
                                     const std::string& attempt) const;
  /// Of metrics, without the output.
  [[nodiscard]] PointSet doubts() const;
  [[nodiscard]] PointSet all_with(store::RangeSet Points::* fate) const;
  [[nodiscard]] const LedgerValues& items() const { return items_; }
  /// Empty if there is none.
  [[nodiscard]] std::string item(const std::string& id) const;
  /// 0 if there is none.
  [[nodiscard]] std::int64_t number(const std::string& id) const;
  [[nodiscard]] bool is_empty() const { return points_.empty() && items_.empty(); }
  /// Whether Comet is known to have the experiment.
  [[nodiscard]] bool is_registered() const;

  /// The state changes by entries, each small enough for a record.
  static std::vector<store::Json> entries_for(DeliveryStatus fate, const PointSet& points);
  static std::vector<store::Json> entries_for(const LedgerValues& items);
  /// Throws `damaged` for one that is malformed.
  void apply(const store::Json& entry);
  /// Entries that rebuild this state.
  [[nodiscard]] std::vector<store::Json> entries() const;

  /// Adds what another ledger of the same experiment and server knows.
  void absorb(const LedgerState& other);
  /// For a copy that is taken while its uploader may still be sending.
  void forget_markers();
  void forget_placement() { items_.erase(item::placement); }

 private:
  void apply(DeliveryStatus fate, const store::SeriesKey& series, const std::string& attempt,
             const store::RangeSet& records);

  std::map<store::SeriesKey, std::map<std::string, Points>> points_;
  LedgerValues items_;
};

}  // namespace waypost::uploader
