// The decisions behind remote_lease.hpp, as pure functions of a stamp, the ledger and the time.
// They make no request and write nothing: a function returns the values that its caller is to
// record. tests/uploader/lease_rules_test.cpp has a table for each.
#pragma once

#include "uploader/ledger/ledger_state.hpp"
#include "uploader/sync/uploader_stamp.hpp"

namespace waypost::uploader {

/// Whether the ledger has accounted for all that was sent under this stamp.
bool is_known_stamp(const UploaderStamp& stamp, const LedgerState& ledger);

/// Whether the stamp claims the lease for another uploader of the same experiment. `own` has this
/// uploader's token and writer. The claim holds only while its writer keeps renewing it, which the
/// caller must watch for.
bool is_claimed_by_peer(const UploaderStamp& stamp, const UploaderStamp& own,
                        const LedgerState& ledger, std::int64_t now_ms);

enum class StampAuthor : std::uint8_t {
  /// The server shows no stamp, or still the one that was last seen.
  nobody_new,
  self,
  /// The uploader of another copy of this experiment, which may send the same records.
  peer,
  /// The uploader of an experiment that was created separately under the same key, such as an
  /// evaluator's in another store. It sends other records, so neither waits for the other.
  unrelated,
};

/// Says who left the stamp that the server shows after this uploader has left its own.
StampAuthor author_of(const UploaderStamp& stamp, const UploaderStamp& own,
                      const LedgerState& ledger);

/// Returns the values that remember the stamp, and how far its writer may have sent.
LedgerValues watermarks_after_seeing(const UploaderStamp& stamp, const LedgerState& ledger,
                                     std::int64_t now_ms);

/// What is known of a stamp's age, apart from the time written in it.
enum class StampAge : std::uint8_t { unknown, just_appeared };

/// Returns the values to record before this uploader replaces the stamp. Unless the stamp is known,
/// they say that the server may have points that the ledger does not know of, and that every
/// metadata item must be sent again, since the peer may have replaced it.
LedgerValues changes_after_seeing(const UploaderStamp& stamp, StampAge age,
                                  const LedgerState& ledger, std::int64_t now_ms);

/// Returns those of `points` that the stamp's writer says it has delivered.
PointSet delivered_by(const UploaderStamp& stamp, PointSet points);

/// Whether an uploader will also send what is not logged yet.
enum class Following : std::uint8_t { no, yes };

/// Returns the stamp that follows `own`, with its text.
UploaderStamp next_stamp(UploaderStamp own, Following following, const LedgerState& ledger,
                         std::int64_t now_ms);

/// Returns the values that must be on disk before `own` is sent.
LedgerValues changes_before_stamping(const UploaderStamp& own, const LedgerState& ledger);

}  // namespace waypost::uploader
