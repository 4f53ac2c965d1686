// Remembers what a server will never take, so that it stays here and is no longer due.
//
// A refusal that names one of the server's limits is final. Any other refusal of a thing's content
// may be a passing fault, so the thing stays due, and a second refusal is the final one. Only the
// first fails an upload. `--verify` offers everything once more.
//
// The keys and values are stored in the ledger, so they must not change.
#pragma once

#include <string>

#include "uploader/destination/metadata_item.hpp"
#include "uploader/destination/outgoing_file.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

inline constexpr const char* refused_once = "once";
inline constexpr const char* refused_for_good = "for good";

/// The key for a series, or for the output, covers the records that the ledger has as rejected.
std::string refusal_key(const store::SeriesKey& series);
/// The key covers only the item's present value.
std::string refusal_key(const MetadataItem& item);
std::string refusal_key(const OutgoingFile& file);
/// This key covers all files of the same type that are not acknowledged.
std::string type_refusal_key(const OutgoingFile& file);

inline bool is_refused(const std::string& key, const LedgerState& ledger) {
  return ledger.value(key) == refused_for_good;
}
bool is_refused(const OutgoingFile& file, const LedgerState& ledger);

/// Returns the changes that make all that was refused due again, for one more try.
LedgerValues values_to_offer_again(const LedgerState& ledger);

}  // namespace waypost::uploader
