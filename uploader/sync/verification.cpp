#include "uploader/sync/verification.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "uploader/comet/read_api.hpp"
#include "uploader/ledger/ledger_series_cursor.hpp"
#include "uploader/net/poll_backoff.hpp"
#include "uploader/plan/outgoing_files.hpp"
#include "uploader/plan/thinning.hpp"
#include "uploader/sync/reconcile.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::pluralize;
using store::SeriesKey;

struct Comparison {
  /// Of the default view.
  std::uint64_t chosen = 0;
  std::uint64_t missing = 0;
  /// Acknowledged, and not shown.
  std::uint64_t lost_points = 0;
  PointSet lost;
  /// Shown, and not acknowledged.
  PointSet found;
  /// Hidden ones too.
  std::uint64_t acknowledged = 0;
};

Comparison compare_points(const SyncContext& pass, const SeriesKey& series, RemoteSeries& shown) {
  const std::optional<SampledRecords> picks =
      pass.options.thins ? thin(pass.experiment, series, pass.quotas().points_kept) : std::nullopt;
  const bool is_whole = shown.is_whole(pass.quotas().points_kept);
  Comparison result;
  // A replaced point comes before its successor, so it is taken by the time that is looked at.
  for (LedgerSeriesCursor walk(pass.experiment, series, pass.state(),
                               LedgerSeriesCursor::Acknowledged::visited);
       walk.next();) {
    const store::Point& point = walk.point();
    const std::size_t count = walk.record().size();
    const bool is_shown = shown.take(walk.record(), pass.experiment);
    if (is_shown && !walk.is_acknowledged()) walk.add_to(result.found);
    if (walk.is_acknowledged()) result.acknowledged += count;
    // A replaced point that never arrived must not pass for its successor's twin.
    if (point.is_hidden && !is_shown && walk.is_acknowledged() && is_whole)
      walk.add_to(result.lost);
    if (point.is_hidden || (picks && !picks->contains({point.attempt, point.record}))) continue;
    result.chosen += count;
    if (is_shown || shown.rival_of(point, pass.experiment, false) == RemoteSeries::Conflict::equal)
      continue;
    result.missing += count;
    if (!walk.is_acknowledged()) continue;
    result.lost_points += count;
    if (is_whole) walk.add_to(result.lost);
  }
  return result;
}

}  // namespace

void Verification::note_taking_back() const {
  pass_->ledger.record({{item::taken_back, pass_->state().item(item::as_of)}});
}

std::uint64_t Verification::judge_series(const SeriesKey& series, RemoteSeries& shown,
                                         bool is_first, bool is_last_look) {
  const std::size_t points_kept = pass_->quotas().points_kept;
  const Comparison result = compare_points(*pass_, series, shown);
  pass_->ledger.record(DeliveryStatus::acknowledged, result.found);
  Finding& finding = series_[series];
  finding.size = pluralize(result.chosen, "point");
  finding.repeats = shown.repeats();
  const bool is_thinned =
      result.acknowledged > points_kept || shown.entries().size() >= points_kept;
  if (result.missing > 0 && (is_thinned || !shown.is_whole(points_kept))) {
    finding.unverifiable =
        is_thinned ? concat("Comet thins a series past ", pluralize(points_kept, "point"))
                   : "Comet would not show all of it";
    finding.is_still_missing = false;
    return 0;
  }
  if (result.lost_points > 0 && !is_last_look) return result.lost_points;
  finding.surplus =
      static_cast<std::uint64_t>(std::ranges::count(
          shown.entries(), RemoteSeries::Entry::Match::none, &RemoteSeries::Entry::match)) -
      finding.repeats;
  finding.is_still_missing = result.missing > 0;
  if (is_first && result.missing > 0) {
    finding.missing = "missing " + pluralize(result.missing, "point");
    // Comet may only be slow to show them.
    pass_->count_repeats(item::repeated_points, result.lost_points);
    if (!result.lost.empty()) note_taking_back();
    pass_->ledger.record(DeliveryStatus::lost, result.lost);
  }
  return 0;
}

Task<> Verification::compare_series(bool is_first) {
  std::set<SeriesKey> wanted;
  for (const auto& [series, pieces] : pass_->experiment.history().series) {
    if (is_first || series_[series].is_still_missing) wanted.insert(series);
  }
  const Look look = [&](const SeriesKey& series, RemoteSeries& shown, bool is_last) {
    return judge_series(series, shown, is_first, is_last);
  };
  co_await keep_looking(*pass_, wanted, pass_->options.settle_timeout, look);
}

bool Verification::judge_files(const Listing* assets, bool is_first, bool is_last_look) {
  const OutgoingFiles chosen(pass_->experiment, pass_->state(), pass_->options);
  files_.resize(chosen.all.size());
  LedgerValues taken_back;
  for (std::size_t index = 0; index < chosen.all.size(); ++index) {
    const OutgoingFile& file = chosen.all[index];
    auto& [name, finding] = files_[index];
    name = "the file " + store::in_quotes(file.asset.label.name);
    if (chosen.is_kept(file, pass_->state())) {
      finding = {.size = store::format_bytes(file.digest.bytes),
                 .unverifiable = "it holds a secret, and is kept here"};
      continue;
    }
    finding.size = file.uri.empty() ? store::format_bytes(file.digest.bytes) : "a link";
    if (assets == nullptr || file.asset.label.type == git_patch_type) {
      finding.unverifiable = "Comet does not list it";
      continue;
    }
    const bool is_listed = assets->contains(file.asset.label.id);
    const bool is_spoilt = is_listed && !is_listed_whole(*assets, file);
    if (!is_listed && !is_last_look && !pass_->state().item(file.item()).empty()) return true;
    finding.is_still_missing = !is_listed || is_spoilt;
    if (!is_first || !finding.is_still_missing) continue;
    finding.missing = is_spoilt ? "of another size" : "missing";
    taken_back[file.item()] = "";
    if (is_spoilt) taken_back[file.spoilt_item()] = "yes";
  }
  if (!taken_back.empty()) note_taking_back();
  pass_->ledger.record(taken_back);
  return false;
}

Task<> Verification::compare_files(bool is_first) {
  for (PollBackoff time(pass_->network(), pass_->options.settle_timeout);;) {
    const bool is_last_look = time.is_over();
    const std::optional<Listing> assets = co_await read_assets(pass_->client, pass_->protocol);
    if (!judge_files(assets ? &*assets : nullptr, is_first, is_last_look)) co_return;
    co_await time.pause();
  }
}

/// Details are harmless to repeat, so one that is not shown is sent again with no more ado.
Task<> Verification::compare_details() {
  const std::vector<MetadataItem> details = details_of(pass_->experiment);
  const std::vector<std::optional<bool>> found =
      co_await find_details(pass_->client, pass_->protocol, details);
  LedgerValues taken_back;
  for (std::size_t index = 0; index < details.size(); ++index) {
    if (found[index] == false) taken_back[details[index].id()] = "";
  }
  pass_->ledger.record(taken_back);
}

Task<> Verification::compare() {
  co_await compare_series(true);
  co_await compare_files(true);
  co_await compare_details();
}

std::string Verification::Finding::status() const {
  std::string state = surplus > 0 ? "all there" : "equal";
  if (repeats > 0) state = "doubled";
  if (!unverifiable.empty()) return repeats > 0 ? "unverifiable, and doubled" : "unverifiable";
  if (missing.empty()) return is_still_missing ? "missing" : state;
  return concat(missing, is_still_missing ? ", and still not all there" : ", sent, now " + state);
}

void Verification::report_unknown_repeats() const {
  std::uint64_t shown = 0;
  for (const auto& [series, finding] : series_) shown += finding.repeats;
  const auto known = static_cast<std::uint64_t>(pass_->state().number(item::repeated_points));
  if (shown <= known) return;
  pass_->count_repeats(item::repeated_points, shown - known);
  pass_->report.add_failure(concat("Comet shows ", pluralize(shown, "repeated point"),
                                   ", which it cannot delete; for a clean copy, delete the "
                                   "experiment there and run --verify again"));
}

Task<> Verification::confirm() {
  co_await compare_series(false);
  if (std::ranges::any_of(files_, [](const auto& file) { return file.second.is_still_missing; })) {
    co_await compare_files(false);
  }
  const auto report = [&](const std::string& name, const Finding& finding) {
    std::string remarks = finding.size;
    if (!finding.unverifiable.empty()) remarks += "; " + finding.unverifiable;
    if (finding.repeats > 0) remarks += "; Comet has " + pluralize(finding.repeats, "repeat");
    if (finding.surplus > 0) remarks += concat("; Comet has ", finding.surplus, " more");
    pass_->report.diagnostics.push_back(concat(name, ": ", finding.status(), " (", remarks, ")"));
    if (finding.is_still_missing)
      pass_->report.add_failure(concat("Comet does not show all of ", name));
  };
  for (const auto& [series, finding] : series_) report(describe(series), finding);
  report_unknown_repeats();
  for (const auto& [name, finding] : files_) report(name, finding);
  if (const std::uint64_t omitted = pass_->experiment.omitted_records(); omitted > 0) {
    report("what was delivered before",
           {.size = pluralize(omitted, "record"), .unverifiable = "the bundle leaves it out"});
  }
}

}  // namespace waypost::uploader
