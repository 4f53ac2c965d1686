// What one server has of one experiment, as far as is known here. The state has two parts. For
// points and console output, which are not safe to send twice, it keeps a `DeliveryStatus` by
// record number. For everything else it keeps strings by key. This file is pure logic: ledger.hpp
// stores the state, and receipt.hpp carries it between machines.
//
// Every key and value named here is stored, so none may change. To remember something new, add a
// key, and check how `LedgerState::merge` treats it. tests/uploader/stored_ids_test.cpp pins them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/format/version.hpp"
#include "store/outbound/outbound_filter.hpp"
#include "store/read/history.hpp"

namespace waypost::uploader {

/// For each series and attempt, the numbers of the records that hold some of its points.
using PointSet = std::map<store::SeriesKey, store::RecordRanges>;

/// The ledger tracks console output as this series. No metric has an empty name, so none collides.
inline store::SeriesKey output_series() { return {.name = "", .context = "output"}; }

/// Strings by key. Recording an empty string removes the key.
using LedgerValues = std::map<std::string, std::string>;

/// The keys that describe the delivery itself. Metadata items and files derive keys of their own. A
/// "peer" is any sender that does not share this ledger. Times are Unix milliseconds.
namespace ledger_key {
/// How the run came to be on the server: one of the three `registered_by_us`,
/// `registered_by_another` and `registration_in_doubt`.
inline constexpr const char* registration = "registration";
/// The project and the workspace that the server has the run in. See `Placement`.
inline constexpr const char* placement = "placement";
/// The `RemoteRunInfo::id` of the run that this ledger is about, and its server's
/// `ServerTraits::name`. A ledger of Comet, whose runs go by their keys, has neither.
inline constexpr const char* remote_id = "remote id";
inline constexpr const char* server_name = "server";
/// This ledger has sent nothing that was logged after this time.
inline constexpr const char* own_watermark = "reach";
/// A peer may have sent what was logged up to this time, so that must be looked for before it is
/// sent.
inline constexpr const char* peer_watermark = "foreign reach";
/// Present if a peer has sent so lately that the server may not show all of it yet.
inline constexpr const char* peer_sent_recently = "foreign is fresh";
/// The `Overlap` with points of which only a peer has the records.
inline constexpr const char* peer_overlap = "foreign overlap";
/// The stamp that this ledger last left on the server. See sync/uploader_stamp.hpp.
inline constexpr const char* own_stamp = "marker";
/// Another stamp whose sends this ledger has accounted for.
inline constexpr const char* merged_stamp = "absorbed marker";
/// The stamp that the server last showed, and may show for a moment after it is replaced.
inline constexpr const char* seen_stamp = "earlier marker";
/// When training was last seen, in the newest copy that any ledger has sent from.
inline constexpr const char* last_trained_at = "newest";
/// Rises with each stamp, and so orders two copies of a ledger.
inline constexpr const char* generation = "as of";
/// The generation at which acknowledgements were last revoked. Older receipts do not count.
inline constexpr const char* revoked_at = "taken back";
/// How many points, and how many chunks of output, the server may have twice.
inline constexpr const char* repeated_points = "possible repeats";
inline constexpr const char* repeated_output = "possible repeats of output";
/// The last `OutputLine::offset` that was used.
inline constexpr const char* output_offset = "output offset";
/// Present once an error may have been set on the server, which a later end must then clear.
inline constexpr const char* crash = "crash";
/// Present if the server has asked this ledger's uploader to wait while the run had no mark of
/// throttling. A mark that it has now is then due to requests that were sent again.
inline constexpr const char* was_slowed = "slowed";
/// Starts the key of each thing that a peer's write may replace on the server.
inline constexpr std::string_view metadata_prefix = "detail ";
/// The `state_fingerprint` that the server has acknowledged.
inline constexpr const char* state = "detail state";
}  // namespace ledger_key

inline constexpr const char* registered_by_us = "created";
inline constexpr const char* registered_by_another = "joined";
/// Recorded before the request, so that a key taken by a request with no reply is known as ours.
inline constexpr const char* registration_in_doubt = "in doubt";

/// The watermark of a sender that may have sent all that was logged until now. Clocks differ, so it
/// has an hour to spare.
inline std::int64_t unknown_watermark(std::int64_t now_ms) { return now_ms + 3'600'000; }

enum class DeliveryStatus : std::uint8_t {
  /// The points are about to be sent, or were sent and got no reply.
  in_doubt,
  /// The server acknowledged the points, or showed them when they were read back.
  acknowledged,
  /// The server refused the points, even in a small batch.
  rejected,
  /// Ends a doubt or a rejection, so that the points are due again. It revokes no acknowledgement.
  unsent,
  /// Revokes an acknowledgement, because the server turned out not to have the points.
  lost,
};

class LedgerState {
 public:
  /// The record numbers of one series in one attempt, by status. Any other record is unsent.
  struct Points {
    store::RangeSet acknowledged;
    store::RangeSet in_doubt;
    store::RangeSet rejected;
  };

  /// The result points into this state, unless nothing is known of the series in that attempt.
  [[nodiscard]] const Points& points(const store::SeriesKey& series,
                                     const std::string& attempt) const;
  /// Returns all records with one status, such as `&Points::rejected`, the output's among them.
  [[nodiscard]] PointSet all_with(store::RangeSet Points::* status) const;
  /// Returns the records of metrics that are in doubt, without the output's.
  [[nodiscard]] PointSet doubts() const;

  [[nodiscard]] const LedgerValues& values() const { return values_; }
  [[nodiscard]] bool has(const std::string& key) const { return values_.contains(key); }
  /// For an absent key these return an empty string and 0.
  [[nodiscard]] std::string value(const std::string& key) const;
  [[nodiscard]] std::int64_t number(const std::string& key) const;
  /// Returns the change that raises the number under `key` to `least`, and never lowers it.
  [[nodiscard]] LedgerValues::value_type at_least(const char* key, std::int64_t least) const;

  // Each of these reads the `ledger_key` of its name.
  [[nodiscard]] std::string registration() const { return value(ledger_key::registration); }
  [[nodiscard]] std::int64_t own_watermark() const { return number(ledger_key::own_watermark); }
  [[nodiscard]] std::int64_t peer_watermark() const { return number(ledger_key::peer_watermark); }
  /// The first version of the format knows only Comet, whose ledgers name no server.
  [[nodiscard]] std::uint32_t format_version() const {
    return has(ledger_key::server_name) ? store::format_version : store::first_format_version;
  }
  [[nodiscard]] bool peer_sent_recently() const { return has(ledger_key::peer_sent_recently); }
  [[nodiscard]] std::int64_t last_trained_at() const { return number(ledger_key::last_trained_at); }
  [[nodiscard]] std::int64_t generation() const { return number(ledger_key::generation); }

  [[nodiscard]] bool is_empty() const { return points_.empty() && values_.empty(); }
  /// Whether the server is known to have the run.
  [[nodiscard]] bool is_registered() const;

  /// The state changes only by entries, which are the JSON that is stored. These two split a change
  /// into entries that each fit a record.
  static std::vector<Json> entries_for(DeliveryStatus status, const PointSet& points);
  static std::vector<Json> entries_for(const LedgerValues& values);
  /// Throws `damaged` for a malformed entry. Fields that it does not know are ignored.
  void apply(const Json& entry);
  /// Returns entries that rebuild this state when they are applied to an empty one.
  [[nodiscard]] std::vector<Json> entries() const;

  /// Adds what another ledger of the same experiment and server knows. Acknowledgements, doubts and
  /// rejections add up, watermarks and counts only grow, and for other values the ledger that has
  /// seen later training wins. A ledger from before the last revocation is ignored.
  void merge(const LedgerState& other);
  /// Call this on a copy that is taken while its uploader may still be sending. The copy then does
  /// not claim to know all that was sent under the stamp.
  void forget_stamps();
  /// Moves what is known of each series to `name_for(series)`, and forgets it if that is empty.
  void rename_series(
      const std::function<std::optional<store::SeriesKey>(const store::SeriesKey&)>& name_for);
  /// Masks the secrets in all names, for a copy that leaves the store.
  void mask_names(const store::OutboundFilter& filter);
  void forget_placement() { values_.erase(ledger_key::placement); }

 private:
  void apply(DeliveryStatus status, const store::SeriesKey& series, const std::string& attempt,
             const store::RangeSet& records);

  std::map<store::SeriesKey, std::map<std::string, Points>> points_;
  /// Invariant: no value is empty.
  LedgerValues values_;
};

}  // namespace waypost::uploader
