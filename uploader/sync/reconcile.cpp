#include "uploader/sync/reconcile.hpp"

#include <algorithm>
#include <map>

#include "uploader/ledger/ledger_series_cursor.hpp"
#include "uploader/net/poll_backoff.hpp"

namespace waypost::uploader {
namespace {

using store::SeriesKey;
using Visit = LedgerSeriesCursor::Acknowledged;

struct Round {
  std::set<SeriesKey> unread;
  bool is_last = false;
  std::set<SeriesKey> still_wanted{};
  std::uint64_t missing = 0;
};

Task<> look_at_each(const SyncContext& pass, Round& round, const Look& look) {
  while (!round.unread.empty()) {
    const SeriesKey series = std::move(round.unread.extract(round.unread.begin()).value());
    RemoteSeries shown =
        co_await read_series(pass.client, pass.protocol, pass.filter.redact_name(series));
    const std::uint64_t missing = look(series, shown, round.is_last);
    if (missing > 0) round.still_wanted.insert(series);
    round.missing += missing;
  }
}

bool may_be_sent_by_another(const SyncContext& pass, const LedgerSeriesCursor& walk) {
  return walk.point().time_ms <= pass.state().number(item::foreign_reach);
}

/// Acknowledges the points that Comet shows, of those that are in doubt or of all. Returns how
/// many of the default view's it does not show, and might.
std::uint64_t acknowledge_shown(const SyncContext& pass, const SeriesKey& series,
                                RemoteSeries& shown, bool only_in_doubt) {
  for (LedgerSeriesCursor walk(pass.experiment, series, pass.state(), Visit::visited);
       walk.next();) {
    // What was pulled is a copy of what Comet shows, and must not stand in for its original.
    const bool is_copy = !only_in_doubt && walk.attempt().start.source == store::pulled_source;
    if (walk.is_acknowledged() && !is_copy) shown.take(walk.record(), pass.experiment);
  }
  PointSet found;
  UploadCounts amount;
  std::uint64_t missing = 0;
  for (LedgerSeriesCursor walk(pass.experiment, series, pass.state(), Visit::may_be_skipped);
       walk.next();) {
    if (walk.is_acknowledged() || (only_in_doubt && !walk.is_in_doubt())) continue;
    const std::size_t visible = walk.point().is_hidden ? 0 : walk.record().size();
    const bool is_shown = shown.take(walk.record(), pass.experiment);
    if (is_shown) walk.add_to(found);
    if (is_shown) amount.points += visible;
    if (!is_shown && (only_in_doubt || may_be_sent_by_another(pass, walk))) missing += visible;
  }
  pass.ledger.record(DeliveryStatus::acknowledged, found);
  if (only_in_doubt) {
    pass.note_acknowledged(amount);
  } else {
    pass.note_progress(amount);
  }
  return missing;
}

/// For the points that are still due: another copy's launch may have logged the same steps.
void meet_rivals(const SyncContext& pass, const SeriesKey& series, const RemoteSeries& shown) {
  PointSet twins;
  Overlap overlap = foreign_overlap(pass.state());
  const std::uint64_t known_overlap = overlap.points;
  std::uint64_t unverifiable = 0;
  for (LedgerSeriesCursor walk(pass.experiment, series, pass.state(), Visit::may_be_skipped);
       walk.next();) {
    if (walk.is_acknowledged() || walk.point().is_hidden) continue;
    const RemoteSeries::Conflict rival = shown.rival_of(walk.point(), pass.experiment, true);
    if (rival == RemoteSeries::Conflict::equal && walk.record().size() == 1) {
      walk.add_to(twins);
      continue;
    }
    if (rival == RemoteSeries::Conflict::different) overlap.add(walk.point().step);
    const bool may_hide_it = !shown.is_whole(pass.quotas().points_kept) || pass.has_fresh_rival();
    if (may_hide_it && may_be_sent_by_another(pass, walk)) unverifiable += walk.record().size();
  }
  pass.ledger.record(DeliveryStatus::acknowledged, twins);
  if (overlap.points > known_overlap) pass.ledger.record(items_of_foreign_overlap(overlap));
  pass.count_repeats(item::repeated_points, unverifiable);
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

}  // namespace

Task<> keep_looking(const SyncContext& pass, std::set<SeriesKey> wanted, Duration patience,
                    Look look) {
  std::optional<std::uint64_t> missing_before;
  for (PollBackoff time(pass.network(), patience);;) {
    Round round{.unread = std::move(wanted), .is_last = time.is_over()};
    const Task<> workers =
        run_together(connections_max, [&] { return look_at_each(pass, round, look); });
    co_await workers;
    if (round.is_last || round.still_wanted.empty()) co_return;
    // Points that keep appearing mean a server that is catching up, or a sender still at work.
    if (missing_before > round.missing) time.renew();
    missing_before = round.missing;
    wanted = std::move(round.still_wanted);
    co_await time.pause();
  }
}

Task<> settle_doubts(const SyncContext& pass) {
  std::set<SeriesKey> wanted;
  for (const auto& [series, attempts] : doubts_within(pass.experiment, pass.state()))
    wanted.insert(series);
  if (wanted.empty()) co_return;
  std::uint64_t never_found = 0;
  const Look look = [&](const SeriesKey& series, RemoteSeries& shown, bool is_last) {
    const std::uint64_t missing = acknowledge_shown(pass, series, shown, true);
    if (is_last) never_found += missing;
    return missing;
  };
  co_await keep_looking(pass, wanted, pass.options.settle_timeout, look);
  pass.count_repeats(item::repeated_points, never_found);
  pass.ledger.record(DeliveryStatus::unsent, doubts_within(pass.experiment, pass.state()));
}

Task<> find_delivered_points(const SyncContext& pass) {
  std::set<SeriesKey> wanted;
  for (const auto& [series, count] : pass.backlog().counts) wanted.insert(series);
  const Look look = [&](const SeriesKey& series, RemoteSeries& shown, bool is_last) {
    const std::uint64_t missing = acknowledge_shown(pass, series, shown, false);
    if (is_last || missing == 0) meet_rivals(pass, series, shown);
    return missing;
  };
  co_await keep_looking(pass, wanted, pass.patience_with_others(), look);
}

}  // namespace waypost::uploader
