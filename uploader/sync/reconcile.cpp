#include "uploader/sync/reconcile.hpp"

#include "uploader/ledger/ledger_series_cursor.hpp"
#include "uploader/net/poll_backoff.hpp"

namespace waypost::uploader {
namespace {

using store::SeriesKey;
using Visit = LedgerSeriesCursor::Acknowledged;

bool may_be_sent_by_peer(const SyncContext& sync, const LedgerSeriesCursor& cursor) {
  return cursor.point().time_ms <= sync.state().peer_watermark();
}

/// Acknowledges the points that the server shows, either of those in doubt or of all. Returns how
/// many points of the default view it does not show, though they may have been sent.
std::uint64_t acknowledge_shown(const SyncContext& sync, const SeriesKey& series,
                                RemoteSeries& remote, bool only_in_doubt) {
  // Acknowledged points are matched first, so that their entries vouch for no other point.
  for (LedgerSeriesCursor cursor(sync.experiment, series, sync.state(), Visit::visited);
       cursor.next();) {
    // What was pulled is a copy of what the server shows, and must not stand in for its original.
    const bool is_copy = !only_in_doubt && cursor.attempt().start.source == store::pulled_source;
    if (cursor.is_acknowledged() && !is_copy) remote.match(cursor.record(), sync.experiment);
  }
  PointSet found;
  UploadCounts counts;
  std::uint64_t missing = 0;
  for (LedgerSeriesCursor cursor(sync.experiment, series, sync.state(), Visit::may_be_skipped);
       cursor.next();) {
    if (cursor.is_acknowledged() || (only_in_doubt && !cursor.is_in_doubt())) continue;
    const std::size_t visible = cursor.point().is_hidden ? 0 : cursor.record().size();
    const bool is_shown = remote.match(cursor.record(), sync.experiment);
    if (is_shown) cursor.add_to(found);
    if (is_shown) counts.points += visible;
    if (!is_shown && (only_in_doubt || may_be_sent_by_peer(sync, cursor))) missing += visible;
  }
  sync.ledger.record(DeliveryStatus::acknowledged, found);
  if (only_in_doubt) {
    sync.report_acknowledged(counts);
  } else {
    sync.report_progress(counts);
  }
  return missing;
}

/// Compares the points that are still due with what a peer's launch sent for the same steps. An
/// equal point needs no sending, and a different one makes an overlap.
void resolve_conflicts(const SyncContext& sync, const SeriesKey& series,
                       const RemoteSeries& remote) {
  PointSet duplicates;
  Overlap overlap = peer_overlap(sync.state());
  const std::uint64_t known_overlap = overlap.points;
  std::uint64_t unverifiable = 0;
  for (LedgerSeriesCursor cursor(sync.experiment, series, sync.state(), Visit::may_be_skipped);
       cursor.next();) {
    if (cursor.is_acknowledged() || cursor.point().is_hidden) continue;
    const RemoteSeries::Conflict conflict =
        remote.conflict_at(cursor.point(), sync.experiment, RemoteSeries::Against::peers);
    if (conflict == RemoteSeries::Conflict::equal && cursor.record().size() == 1) {
      cursor.add_to(duplicates);
      continue;
    }
    if (conflict == RemoteSeries::Conflict::different) overlap.add(cursor.point().step);
    const bool may_hide_it = !remote.is_whole() || sync.state().peer_sent_recently();
    if (may_hide_it && may_be_sent_by_peer(sync, cursor)) unverifiable += cursor.record().size();
  }
  sync.ledger.record(DeliveryStatus::acknowledged, duplicates);
  if (overlap.points > known_overlap) sync.ledger.record(values_of_peer_overlap(overlap));
  sync.count_repeats(ledger_key::repeated_points, unverifiable);
}

/// A receipt may doubt records that this copy lacks, and cannot look for.
PointSet doubts_within(const store::Experiment& experiment, const LedgerState& ledger) {
  PointSet within;
  for (const auto& [series, attempts] : ledger.doubts()) {
    for (const auto& [id, records] : attempts) {
      const store::Attempt* const attempt = experiment.history().find_attempt(id);
      if (attempt == nullptr) continue;
      store::RangeSet absent = records;
      absent.remove(attempt->records);
      store::RangeSet present = records;
      present.remove(absent);
      if (!present.empty()) within[series][id] = std::move(present);
    }
  }
  return within;
}

/// A server may count reads against a quota, so one read of all series beats one of each, unless
/// its reply would be long.
bool is_worth_one_read(const store::Experiment& experiment, std::size_t wanted) {
  constexpr std::size_t series_min = 4;
  constexpr std::size_t points_max = 250'000;
  constexpr std::size_t points_worth_a_request = 2000;
  std::size_t points = 0;
  for (const auto& [series, chunks] : experiment.history().series) {
    for (const store::ChunkRef& chunk : chunks) points += chunk.frame->count;
  }
  return wanted >= series_min && points <= std::min(points_max, wanted * points_worth_a_request);
}

}  // namespace

Task<> poll_series(const SyncContext& sync, std::vector<SeriesKey> wanted, Duration timeout,
                   OnSeriesRead on_read) {
  std::optional<std::uint64_t> missing_before;
  for (PollBackoff time(sync.network(), timeout);;) {
    const bool is_last = time.is_over();
    std::vector<SeriesKey> still_wanted;
    std::uint64_t missing = 0;
    const auto take = [&](const SeriesKey& series, RemoteSeries& remote, bool is_last_read) {
      const std::uint64_t awaited = on_read(series, remote, is_last_read);
      if (awaited > 0) still_wanted.push_back(series);
      missing += awaited;
    };
    std::vector<RemoteSeries> together;
    if (is_worth_one_read(sync.experiment, wanted.size())) {
      std::vector<SeriesKey> names = wanted;
      for (SeriesKey& name : names) name = sync.filter.redact_name(name);
      together = co_await sync.destination.read_many_series(std::move(names));
    }
    for (std::size_t index = 0; index < together.size(); ++index)
      take(wanted[index], together[index], false);
    // Points are sent again only after a read of their own series has not shown them.
    if (!together.empty()) wanted = is_last ? still_wanted : std::vector<SeriesKey>();
    const auto read_one = [&](std::size_t index) -> Task<> {
      RemoteSeries remote =
          co_await sync.destination.read_series(sync.filter.redact_name(wanted[index]));
      take(wanted[index], remote, is_last);
    };
    co_await for_each_concurrently(wanted.size(), read_one);
    if (is_last || still_wanted.empty()) co_return;
    // Points that keep appearing mean a server that is catching up, or a sender still at work.
    if (missing_before > missing) time.renew();
    missing_before = missing;
    wanted = std::move(still_wanted);
    co_await time.pause();
  }
}

Task<> reconcile_in_doubt(const SyncContext& sync) {
  std::vector<SeriesKey> wanted;
  for (const auto& [series, attempts] : doubts_within(sync.experiment, sync.state()))
    wanted.push_back(series);
  if (wanted.empty()) co_return;
  std::uint64_t never_found = 0;
  const OnSeriesRead on_read = [&](const SeriesKey& series, RemoteSeries& remote, bool is_last) {
    const std::uint64_t missing = acknowledge_shown(sync, series, remote, true);
    if (is_last) never_found += missing;
    return missing;
  };
  // Where a repeat does no harm, there is no need to wait for a batch that may yet arrive.
  const bool waits = !sync.destination.info().merges_repeats;
  co_await poll_series(sync, wanted, waits ? sync.options.settle_timeout : Duration(0), on_read);
  sync.count_repeats(ledger_key::repeated_points, never_found);
  sync.ledger.record(DeliveryStatus::unsent, doubts_within(sync.experiment, sync.state()));
}

Task<> find_delivered_points(const SyncContext& sync) {
  std::vector<SeriesKey> wanted;
  for (const auto& [series, count] : sync.pending_points().counts) wanted.push_back(series);
  const OnSeriesRead on_read = [&](const SeriesKey& series, RemoteSeries& remote, bool is_last) {
    const std::uint64_t missing = acknowledge_shown(sync, series, remote, false);
    if (is_last || missing == 0) resolve_conflicts(sync, series, remote);
    return missing;
  };
  co_await poll_series(sync, wanted, sync.peer_poll_timeout(), on_read);
}

}  // namespace waypost::uploader
