#pragma once

#include <functional>
#include <set>

#include "uploader/destination/remote_series.hpp"
#include "uploader/sync/sync_context.hpp"

// Asking Comet which points it has, where the ledger cannot say. All of these throw
// `UploadAborted`.
namespace waypost::uploader {

/// Returns how many of the series' points it still waits for. `is_last` says that it will not be
/// asked about the series again.
using Look = std::function<std::uint64_t(const store::SeriesKey&, RemoteSeries&, bool is_last)>;

/// Reads each series, several at a time. Comet shows points some time after it has taken them, so
/// one that is still waited for is read again, until `patience` has passed with no progress.
Task<> keep_looking(const SyncContext& pass, std::set<store::SeriesKey> wanted, Duration patience,
                    Look look);

/// Leaves no point in doubt. Those that it never finds are due again, as possible repeats.
Task<> settle_doubts(const SyncContext& pass);

/// Looks for every point that is not acknowledged, because another ledger may have sent it.
Task<> find_delivered_points(const SyncContext& pass);

}  // namespace waypost::uploader
