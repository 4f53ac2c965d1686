#include "uploader/sync/verification.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "uploader/ledger/ledger_series_cursor.hpp"
#include "uploader/net/poll_backoff.hpp"
#include "uploader/plan/outgoing_files.hpp"
#include "uploader/plan/thinning.hpp"
#include "uploader/sync/file_sender.hpp"
#include "uploader/sync/reconcile.hpp"

namespace waypost::uploader {
namespace {

using store::pluralize;
using store::SeriesKey;

struct Comparison {
  /// How many points an upload would send, and how many of those the server does not show.
  std::uint64_t chosen = 0;
  std::uint64_t missing = 0;
  /// The points that are acknowledged and not shown. `lost` is empty if the server may have thinned
  /// them out.
  std::uint64_t lost_points = 0;
  PointSet lost;
  /// The points that are shown and not acknowledged.
  PointSet found;
  /// How many points are acknowledged, hidden ones included.
  std::uint64_t acknowledged = 0;
  /// How many the server has refused for good. They are not among the missing.
  std::uint64_t refused = 0;
};

Comparison compare_points(const SyncContext& sync, const SeriesKey& series, RemoteSeries& remote) {
  const std::optional<SampledRecords> sampled =
      sync.options.thins ? thin(sync.experiment, series, sync.server.limits.points_kept)
                         : std::nullopt;
  const bool is_whole = remote.is_whole();
  const bool is_rejection_final = is_refused(refusal_key(series), sync.state());
  Comparison result;
  // A replaced point comes before its successor, so it is matched by the time that one is looked
  // at.
  for (LedgerSeriesCursor cursor(sync.experiment, series, sync.state(),
                                 LedgerSeriesCursor::Acknowledged::visited);
       cursor.next();) {
    const store::Point& point = cursor.point();
    const std::size_t count = cursor.record().size();
    const bool is_shown = remote.match(cursor.record(), sync.experiment);
    if (is_shown && !cursor.is_acknowledged()) cursor.add_to(result.found);
    if (cursor.is_acknowledged()) result.acknowledged += count;
    // A replaced point that never arrived must not pass for its successor's duplicate.
    if (point.is_hidden && !is_shown && cursor.is_acknowledged() && is_whole)
      cursor.add_to(result.lost);
    if (point.is_hidden || (sampled && !sampled->contains({point.attempt, point.record}))) continue;
    result.chosen += count;
    if (is_shown ||
        remote.conflict_at(point, sync.experiment, RemoteSeries::Against::peers_and_hidden) ==
            RemoteSeries::Conflict::equal)
      continue;
    (is_rejection_final && cursor.is_rejected() ? result.refused : result.missing) += count;
    if (!cursor.is_acknowledged()) continue;
    result.lost_points += count;
    if (is_whole) cursor.add_to(result.lost);
  }
  return result;
}

}  // namespace

/// Keeps an older receipt from bringing a revoked acknowledgement back.
void Verification::record_revocation() const {
  sync_->ledger.record({{ledger_key::revoked_at, sync_->state().value(ledger_key::generation)}});
}

std::uint64_t Verification::check_series(const SeriesKey& series, RemoteSeries& remote,
                                         bool is_first, bool is_last_poll) {
  const std::size_t points_kept = sync_->server.limits.points_kept;
  const Comparison result = compare_points(*sync_, series, remote);
  sync_->ledger.record(DeliveryStatus::acknowledged, result.found);
  Finding& finding = series_[series];
  finding.size = pluralize(result.chosen, "point");
  finding.repeats = remote.repeats();
  if (result.refused > 0) finding.kept = "will not take " + pluralize(result.refused, "point");
  const bool is_thinned =
      result.acknowledged > points_kept || remote.entries().size() >= points_kept;
  if (result.missing > 0 && (is_thinned || !remote.is_whole())) {
    finding.unverifiable =
        sync_->server.name + (is_thinned ? " thins a series past " + pluralize(points_kept, "point")
                                         : " would not show all of it");
    finding.is_still_missing = false;
    return 0;
  }
  if (result.lost_points > 0 && !is_last_poll) return result.lost_points;
  finding.surplus =
      static_cast<std::uint64_t>(std::ranges::count(
          remote.entries(), RemoteSeries::Entry::Match::none, &RemoteSeries::Entry::match)) -
      finding.repeats;
  finding.is_still_missing = result.missing > 0;
  if (is_first && result.missing > 0) {
    // What had never been sent was not lost, and its upload is in the report already.
    if (result.lost_points > 0)
      finding.missing = "missing " + pluralize(result.lost_points, "point");
    // The server may only be slow to show them.
    sync_->count_repeats(ledger_key::repeated_points, result.lost_points);
    if (!result.lost.empty()) record_revocation();
    sync_->ledger.record(DeliveryStatus::lost, result.lost);
  }
  return 0;
}

Task<> Verification::compare_series(bool is_first) {
  std::vector<SeriesKey> wanted;
  for (const auto& [series, chunks] : sync_->experiment.history().series) {
    if (is_first || series_[series].is_still_missing) wanted.push_back(series);
  }
  const OnSeriesRead on_read = [&](const SeriesKey& series, RemoteSeries& remote, bool is_last) {
    return check_series(series, remote, is_first, is_last);
  };
  co_await poll_series(*sync_, wanted, sync_->options.settle_timeout, on_read);
}

std::string Verification::why_unverifiable(const OutgoingFile& file,
                                           const RemoteFiles* assets) const {
  const ServerTraits& server = sync_->server;
  const std::string& type = file.asset.label.type;
  if (assets == nullptr || (type == store::git_patch_type && server.keeps_patch_apart))
    return server.name + " does not list it";
  // A server may add a second copy to a joined file, so a doubt is no reason to send one.
  const auto is_joined = [](const auto& listed) { return listed.second.is_joined; };
  const bool may_be_joined =
      !type.empty() && type == server.joined_type && sync_->state().has(file.upload_key()) &&
      !assets->contains(file.asset.label.id) && std::ranges::any_of(*assets, is_joined);
  return may_be_joined ? server.name + " joins such files" : "";
}

bool Verification::check_files(const OutgoingFiles& chosen, const RemoteFiles* assets,
                               bool is_first, bool is_last_poll) {
  files_.resize(chosen.all.size());
  LedgerValues revoked;
  LedgerValues verified;
  for (std::size_t index = 0; index < chosen.all.size(); ++index) {
    const OutgoingFile& file = chosen.all[index];
    auto& [name, finding] = files_[index];
    name = "the file " + store::in_quotes(file.asset.label.name);
    finding.size = file.uri.empty() ? store::format_bytes(file.digest.bytes) : "a link";
    finding.unverifiable = chosen.is_kept(file, sync_->state())
                               ? "it holds a secret, and is kept here"
                               : why_unverifiable(file, assets);
    if (is_refused(file, sync_->state())) finding.kept = "will not take it";
    finding.is_still_missing =
        finding.unverifiable.empty() && finding.kept.empty() && !is_listed_whole(*assets, file);
    if (assets != nullptr && is_listed_whole(*assets, file) &&
        sync_->state().value(file.upload_key()) == "acknowledged") {
      verified[file.upload_key()] = verified_value;
    }
    if (!finding.is_still_missing) continue;
    const bool is_corrupt = assets->contains(file.asset.label.id);
    const bool is_acknowledged = sync_->state().has(file.upload_key());
    if (is_acknowledged && !is_corrupt && !is_last_poll) return true;
    if (!is_first || (!is_acknowledged && !is_corrupt)) continue;
    finding.missing = is_corrupt ? "of another size" : "missing";
    revoked[file.upload_key()] = "";
    if (is_corrupt) revoked[file.corrupt_upload_key()] = "yes";
  }
  if (!revoked.empty()) record_revocation();
  sync_->ledger.record(revoked);
  sync_->ledger.record(verified);
  return false;
}

Task<> Verification::compare_files(bool is_first) {
  const OutgoingFiles chosen(sync_->experiment, sync_->state(), sync_->options);
  if (chosen.all.empty()) co_return;
  for (PollBackoff time(sync_->network(), sync_->options.settle_timeout);;) {
    const bool is_last_poll = time.is_over();
    const std::optional<RemoteFiles> assets = co_await list_files(*sync_, chosen.all);
    if (!check_files(chosen, assets ? &*assets : nullptr, is_first, is_last_poll)) co_return;
    co_await time.pause();
  }
}

/// Metadata is safe to repeat, so an item that is not shown is made due again without polling.
Task<> Verification::compare_metadata() {
  const std::vector<MetadataItem> items = sync_->server.metadata_items(sync_->experiment);
  const std::vector<std::optional<bool>> found = co_await sync_->destination.find_metadata(items);
  LedgerValues revoked;
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (found[index] == false) revoked[items[index].id()] = "";
  }
  sync_->ledger.record(revoked);
}

Task<> Verification::compare() {
  sync_->ledger.record(values_to_offer_again(sync_->state()));
  co_await compare_series(true);
  co_await compare_files(true);
  co_await compare_metadata();
}

std::string Verification::Finding::status() const {
  std::string state = surplus > 0 ? "all there" : "equal";
  if (repeats > 0) state = "doubled";
  if (!kept.empty() && !is_still_missing && repeats == 0) return "kept here";
  if (!unverifiable.empty()) return repeats > 0 ? "unverifiable, and doubled" : "unverifiable";
  if (missing.empty()) return is_still_missing ? "missing" : state;
  return concat(missing, is_still_missing ? ", and still not all there" : ", sent, now " + state);
}

void Verification::Finding::count_in(VerifiedCounts& counts) const {
  if (is_still_missing) {
    ++counts.missing;
  } else if (repeats > 0) {
    ++counts.doubled;
  } else if (!kept.empty()) {
    ++counts.kept;
  } else if (!unverifiable.empty()) {
    ++counts.unverifiable;
  } else {
    ++(missing.empty() ? counts.present : counts.restored);
  }
}

void Verification::report_unknown_repeats() const {
  std::uint64_t repeats = 0;
  for (const auto& [series, finding] : series_) repeats += finding.repeats;
  const auto known = static_cast<std::uint64_t>(sync_->state().number(ledger_key::repeated_points));
  if (repeats <= known) return;
  sync_->count_repeats(ledger_key::repeated_points, repeats - known);
  sync_->report.add_failure(concat(sync_->server.name, " shows ",
                                   pluralize(repeats, "repeated point"),
                                   ", which it cannot delete; for a clean copy, delete the "
                                   "experiment there and run --verify again"));
}

Task<> Verification::confirm() {
  co_await compare_series(false);
  // A failure may be the refusal of a file, which is then kept here.
  if (!sync_->report.failures.empty() ||
      std::ranges::any_of(files_, [](const auto& file) { return file.second.is_still_missing; })) {
    co_await compare_files(false);
  }
  const auto report = [&](const std::string& name, const Finding& finding) {
    const std::string has = "; " + sync_->server.name + " has ";
    std::string remarks = finding.size;
    if (!finding.unverifiable.empty()) remarks += "; " + finding.unverifiable;
    if (!finding.kept.empty()) remarks += concat("; ", sync_->server.name, " ", finding.kept);
    if (finding.repeats > 0) remarks += has + pluralize(finding.repeats, "repeat");
    if (finding.surplus > 0) remarks += concat(has, finding.surplus, " more");
    sync_->report.diagnostics.push_back(concat(name, ": ", finding.status(), " (", remarks, ")"));
    finding.count_in(sync_->report.verified);
    if (finding.is_still_missing)
      sync_->report.add_failure(concat(sync_->server.name, " does not show all of ", name));
  };
  for (const auto& [series, finding] : series_) report(describe(series), finding);
  report_unknown_repeats();
  for (const auto& [name, finding] : files_) report(name, finding);
  if (const std::uint64_t omitted = sync_->experiment.omitted_records(); omitted > 0) {
    report("what was delivered before",
           {.size = pluralize(omitted, "record"), .unverifiable = "the bundle leaves it out"});
  }
}

}  // namespace waypost::uploader
