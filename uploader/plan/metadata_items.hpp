// Decides which metadata items are due: those whose fingerprint differs from the one in the ledger.
// The items themselves come from `ServerTraits::metadata_items`.
#pragma once

#include <optional>
#include <vector>

#include "uploader/destination/server_traits.hpp"
#include "uploader/plan/pending_points.hpp"

namespace waypost::uploader {

/// Returns the items to send. An outdated copy (see ledger/precedence.hpp) replaces nothing that
/// was sent before, and the host waits while the run `is_still_starting`. What the server
/// has refused for good is among them.
std::vector<MetadataItem> due_metadata(const store::Experiment& experiment,
                                       const LedgerState& ledger, const ServerTraits& server);

/// The "other" that tells readers of the server's page about an `Overlap`.
inline constexpr const char* overlap_name = "waypost_overlap";

/// Returns that "other", unless the server has it already or there has never been an overlap.
std::optional<MetadataItem> due_overlap_note(const Overlap& overlap, const LedgerState& ledger);

}  // namespace waypost::uploader
