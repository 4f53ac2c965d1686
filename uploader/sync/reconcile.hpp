// Asks the server which points it has, where the ledger cannot say: after a lost reply, and after a
// peer may have sent. If reading back cannot settle it, a point is sent again and counted as a
// possible repeat, because a repeat is better than a loss. All tasks throw `UploadAborted`.
#pragma once

#include <functional>
#include <vector>

#include "uploader/destination/remote_series.hpp"
#include "uploader/sync/sync_context.hpp"

namespace waypost::uploader {

/// Is called with each read of a series, and returns how many of its points are still awaited.
/// `is_last` says that the series will not be read again.
using OnSeriesRead =
    std::function<std::uint64_t(const store::SeriesKey&, RemoteSeries&, bool is_last)>;

/// Reads each series, several at a time. A server shows points some time after it has accepted
/// them, so a series with awaited points is read again, until `timeout` has passed with no
/// progress.
Task<> poll_series(const SyncContext& sync, std::vector<store::SeriesKey> wanted, Duration timeout,
                   OnSeriesRead on_read);

/// Leaves no point of this copy in doubt. Those that the server never shows are due again.
Task<> reconcile_in_doubt(const SyncContext& sync);

/// Looks for every point that is not acknowledged, because a peer may have sent it.
Task<> find_delivered_points(const SyncContext& sync);

}  // namespace waypost::uploader
