#include "uploader/airgap/packing.hpp"

#include <algorithm>
#include <set>

#include "store/outbound/anonymizer.hpp"
#include "uploader/ledger/ledger.hpp"
#include "uploader/ledger/ledger_series_cursor.hpp"
#include "uploader/ledger/receipt.hpp"
#include "uploader/plan/upload_plan.hpp"

namespace waypost::uploader {
namespace {

using Visit = LedgerSeriesCursor::Acknowledged;
/// Record numbers by attempt, in any order.
using KeptRecords = std::map<std::string, std::vector<std::uint64_t>>;

/// Keeps the points that are not delivered. A delivered point is kept too at the step of a hidden
/// one: the far side needs both to tell which counts, and whether they overlap on the server.
void keep_needed_points(store::Experiment& experiment, const store::SeriesKey& series,
                        const LedgerState& ledger, KeptRecords& kept) {
  std::set<std::int64_t> hidden_steps;
  for (LedgerSeriesCursor cursor(experiment, series, ledger, Visit::may_be_skipped);
       cursor.next();) {
    const store::Point& point = cursor.point();
    if (point.is_hidden) hidden_steps.insert(point.step);
    if (!cursor.is_acknowledged() || hidden_steps.contains(point.step)) {
      kept[cursor.attempt().id].push_back(point.record);
    }
  }
}

/// Returns the records that the bundle can leave out. Small events all stay in, since the state and
/// the metadata follow from them.
store::RecordRanges delivered_records(store::Experiment& experiment, const LedgerState& ledger,
                                      const UploadPlan& plan) {
  KeptRecords kept;
  for (const auto& [series, chunks] : experiment.history().series) {
    keep_needed_points(experiment, series, ledger, kept);
  }
  const auto keep = [&](const store::HistoryEvent& event) {
    kept[event.stored->attempt].push_back(event.number);
  };
  std::ranges::for_each(experiment.history().events, keep);
  for (const OutgoingFile& file : plan.files) {
    if (file.event) keep(*file.event);
  }
  store::RecordRanges sent_output;
  for (const store::Attempt& attempt : experiment.attempts())
    sent_output[attempt.id] = ledger.points(output_series(), attempt.id).acknowledged;
  experiment.for_each_event(store::EventGroup::output, keep, sent_output);
  store::RecordRanges delivered;
  for (const store::Attempt& attempt : experiment.attempts()) {
    delivered[attempt.id] = attempt.records;
    std::ranges::sort(kept[attempt.id]);
    for (const std::uint64_t number : kept[attempt.id])
      delivered[attempt.id].remove({number, number});
  }
  return delivered;
}

/// Returns false if nothing is unsent.
bool leave_out_delivered(store::Experiment& experiment, const PackingOptions& options,
                         const store::TempFolder& scratch, store::SnapshotOptions& snapshot) {
  const std::vector<std::string> servers = options.unsent_to->candidates(experiment);
  snapshot.delivered_to = servers.size() == 1 ? servers.front() : options.unsent_to->id;
  const LedgerState ledger = read_ledger(experiment, snapshot.delivered_to);
  const DeliveryOptions choice{.checkpoints = options.checkpoints,
                               .sends_secrets = options.sends_secrets};
  const UploadPlan plan(experiment, ledger, traits_of(ledger), choice);
  bool has_news = !plan.counts().is_empty();
  if (has_news && options.strips_names) {
    // An earlier anonymized bundle was delivered without names, so the ledger knows that form.
    const Path folder = scratch.make(experiment.key());
    store::take_snapshot(experiment, folder, snapshot);
    store::Experiment stripped(folder);
    has_news = !UploadPlan(stripped, ledger, traits_of(ledger), choice).counts().is_empty();
  }
  std::erase_if(snapshot.checkpoints, [&](const store::StoredCheckpoint& checkpoint) {
    return std::ranges::count(plan.files, checkpoint.first().folder, &OutgoingFile::checkpoint) ==
           0;
  });
  for (const store::ArtifactRecord& record : store::artifact_records(experiment.history())) {
    if (ledger.value(ledger_key_of(record)) == "acknowledged")
      snapshot.omitted_artifacts.insert(record.id);
  }
  // What a damaged record held is unknown, so it cannot be called delivered.
  if (!experiment.problems().empty() || !plan.chosen_files.problems.empty()) return true;
  if (has_news && !ledger.is_empty())
    snapshot.omitted = delivered_records(experiment, ledger, plan);
  if (!experiment.problems().empty()) snapshot.omitted.clear();
  return has_news;
}

/// Anonymizes a ledger, which knows metrics and parameters by their names.
LedgerState without_names(const LedgerState& ledger, const store::Experiment& experiment) {
  const store::Anonymizer anonymizer(experiment);
  LedgerState renamed;
  for (Json& entry : ledger.entries()) {
    anonymizer.rename_all(entry);
    renamed.apply(entry);
  }
  return renamed;
}

}  // namespace

std::optional<Packed> pack(store::Experiment& experiment, const PackingOptions& options,
                           const store::TempFolder& scratch) {
  if (experiment.is_disabled()) return std::nullopt;
  store::SnapshotOptions wanted{
      .checkpoints = store::chosen_checkpoints(experiment, options.checkpoints),
      .strips_names = options.strips_names,
      .filter = outbound_filter_for(experiment, options.sends_secrets)};
  const std::vector<store::StoredCheckpoint> recorded = store::list_checkpoints(experiment);
  const bool wants_last = !recorded.empty() && options.checkpoints != store::CheckpointChoice::none;
  const std::optional<std::string> absence =
      wants_last ? store::describe_absence(recorded.back()) : std::nullopt;
  if (options.unsent_to && !leave_out_delivered(experiment, options, scratch, wanted))
    return std::nullopt;
  const Path folder = scratch.make(experiment.key());
  store::Snapshot snapshot = store::take_snapshot(experiment, folder, wanted);
  if (absence) snapshot.problems.push_back(*absence);
  for (const std::string& server : servers_of(experiment)) {
    LedgerState ledger = read_ledger(experiment, server);
    ledger.mask_names(wanted.filter);
    leave_receipt(folder, {experiment.key(), server,
                           options.strips_names ? without_names(ledger, experiment) : ledger});
  }
  Packed packed{store::package_of(folder), folder, std::move(snapshot.problems),
                std::move(snapshot.secret_files)};
  std::ranges::move(snapshot.payload, std::back_inserter(packed.package.entries));
  return packed;
}

}  // namespace waypost::uploader
