#include "uploader/plan/upload_plan.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "store/read/labels.hpp"
#include "uploader/ledger/ledger.hpp"
#include "uploader/ledger/precedence.hpp"
#include "uploader/plan/pending_output.hpp"
#include "uploader/plan/refusals.hpp"
#include "uploader/plan/routing.hpp"
#include "uploader/plan/run_state.hpp"

namespace waypost::uploader {
namespace {

void report_faults(const store::Experiment& experiment, const ServerTraits& server,
                   Report& report) {
  report.dropped_points = 0;
  for (const store::Attempt& attempt : experiment.attempts())
    report.dropped_points += attempt.dropped_points;
  if (experiment.omitted_records() > 0 &&
      !experiment.segments().sidecar().delivered_to.contains(server.id)) {
    report.add_failure(
        "its bundle leaves out what was uploaded to another server; make a bundle without "
        "--unsent");
  }
  if (experiment.attempts().empty())
    report.add_failure("it has no records; if this folder is a copy, copy it again");
  for (const std::string& problem : experiment.problems()) report.add_failure(problem);
}

void report_omissions(const store::Experiment& experiment, const LedgerState& ledger,
                      const PendingPoints& points, Report& report) {
  std::vector<std::string>& lines = report.deferred;
  if (points.thinned_points > 0)
    lines.push_back("--thin leaves out " + store::pluralize(points.thinned_points, "point"));
  if (is_outdated(experiment, ledger))
    lines.push_back(report.server +
                    " has a copy that was trained further, so the state and details there are left "
                    "as they are");
  // After a plain resume, users expect replaced points to stay behind. They do not expect it where
  // launches diverged, or for an archive, all of whose points `comet upload` would send.
  const std::vector<std::string>& diverged = experiment.history().diverged_launches;
  const auto is_archive = [](const store::Attempt& attempt) {
    return attempt.start.source == store::archive_source;
  };
  if (points.replaced_points > 0 &&
      (!diverged.empty() || std::ranges::any_of(experiment.attempts(), is_archive))) {
    lines.push_back(concat("a later launch logged the same steps, so ",
                           store::pluralize(points.replaced_points, "point"),
                           " of an earlier one will not be sent"));
    lines.insert(lines.end(), diverged.begin(), diverged.end());
  }
}

void warn_of_limits(const UploadPlan& plan, const ServerTraits& server, Report& report) {
  for (const auto& [type, files_max] : server.files_max) {
    const auto is_of_type = [&wanted = type](const OutgoingFile& file) {
      return file.asset.label.type == wanted;
    };
    const auto count =
        static_cast<std::size_t>(std::ranges::count_if(plan.chosen_files.all, is_of_type));
    if (count <= files_max || std::ranges::none_of(plan.files, is_of_type)) continue;
    report.notes.push_back(
        concat(server.name, " may take only ", store::pluralize(files_max, "file"), " of the type ",
               store::in_quotes(type), ", so ", count - files_max, " may have to stay here"));
  }
}

}  // namespace

UploadPlan::UploadPlan(store::Experiment& experiment, const LedgerState& ledger,
                       const ServerTraits& server, const DeliveryOptions& options)
    : points(experiment, ledger, server.limits.points_kept, options.thins),
      metadata(due_metadata(experiment, ledger, server)),
      chosen_files(experiment, ledger, options),
      files(chosen_files.due(ledger)),
      artifacts(experiment, ledger, options),
      output_chunks(count_due_output(experiment, ledger)) {
  if (auto note = due_overlap_note(points.overlap, ledger)) metadata.push_back(std::move(*note));
  if (is_state_due(experiment, ledger)) state = experiment.state();
  refused.points = points.refused_points;
  refused.details = std::erase_if(
      metadata, [&](const MetadataItem& item) { return is_refused(refusal_key(item), ledger); });
  if (is_refused(refusal_key(output_series()), ledger))
    refused.output = count_rejected_output(experiment, ledger);
  output_chunks -= refused.output;
  for (const OutgoingFile& file : chosen_files.all) {
    if (is_refused(file, ledger)) refused += {.files = 1, .file_bytes = file.digest.bytes};
  }
  if (chosen_files.due_elsewhere == 0) return;
  chosen_files.problems.push_back(
      concat(server.name, " lacks ", store::pluralize(chosen_files.due_elsewhere, "file"),
             " of it that these bundles and archives do not hold; add the one that does, or use "
             "--checkpoints none"));
}

UploadCounts UploadPlan::counts() const {
  UploadCounts total{.points = points.due_points,
                     .files = files.size(),
                     .output = output_chunks,
                     .details = metadata.size() + artifacts.due.size() + (state ? 1 : 0)};
  for (const store::ArtifactRecord& record : artifacts.due) {
    if (record.uri.empty()) total += {.files = record.files, .file_bytes = record.bytes};
  }
  for (const OutgoingFile& file : files) total.file_bytes += file.digest.bytes;
  return total;
}

std::vector<std::string> UploadPlan::lines(const store::OutboundFilter& filter) const {
  using store::format_bytes;
  std::vector<std::string> lines;
  lines.reserve(points.counts.size() + files.size() + metadata.size() + 2);
  for (const auto& [series, count] : points.counts)
    lines.push_back(describe(filter.redact_name(series)) + ": " + store::pluralize(count, "point"));
  for (const OutgoingFile& file : files) {
    lines.push_back(concat("the file ", store::in_quotes(file.asset.label.name), ": ",
                           file.uri.empty() ? format_bytes(file.digest.bytes) : "a link"));
  }
  for (const MetadataItem& stored : metadata) {
    const MetadataItem item = stored.redacted(filter);
    const std::string value = store::dump(item.value);
    lines.push_back(
        concat(item.description(), ": ", value.size() <= 300 ? value : format_bytes(value.size())));
  }
  for (const store::ArtifactRecord& record : artifacts.due) {
    const bool has_files =
        record.action == store::ArtifactRecord::Action::made && record.uri.empty();
    lines.push_back(concat("the artifact ", record.label(), ": ",
                           has_files ? format_bytes(record.bytes) : "no files"));
  }
  if (output_chunks > 0)
    lines.push_back("console output: " + store::pluralize(output_chunks, "piece"));
  if (state) lines.push_back(concat("the state: ", store::name_of(*state)));
  return lines;
}

UploadPlan plan_upload(store::Experiment& experiment, const LedgerState& ledger,
                       const ServerTraits& server, const DeliveryOptions& options, Report& report) {
  UploadPlan plan(experiment, ledger, server, options);
  report.placement = describe_placement(experiment, ledger, server, options);
  report.is_running = experiment.state() == State::running;
  report.has_ended = has_ended(experiment);
  report.left = plan.counts();
  report.repeated_points = static_cast<std::uint64_t>(ledger.number(ledger_key::repeated_points));
  report.repeated_output = static_cast<std::uint64_t>(ledger.number(ledger_key::repeated_output));
  report.overlapping_points = plan.points.overlap.points;
  report.deferred = plan.chosen_files.deferred;
  for (const store::ArtifactRecord& record : plan.artifacts.kept)
    report.deferred.push_back(concat("the artifact ", record.label(), " is kept here"));
  if (!plan.refused.is_empty()) {
    report.deferred.push_back(concat("kept here, since ", server.name, " will not take it: ",
                                     describe(plan.refused), "; --verify offers it again"));
  }
  report_omissions(experiment, ledger, plan.points, report);
  for (const std::string& problem : plan.chosen_files.problems) report.add_failure(problem);
  report_faults(experiment, server, report);
  return plan;
}

Report dry_run(const Path& folder, const ServerTraits& server, const DeliveryOptions& options) {
  Report report{.label = store::experiment_label("", folder.filename().native()),
                .server = server.name};
  try {
    store::Experiment experiment(folder);
    report.label = store::experiment_label(experiment);
    report.is_left_out = belongs_elsewhere(experiment, options);
    if (report.is_left_out || experiment.is_disabled()) return report;
    const LedgerState ledger = Ledger(experiment, server.id).copy();
    const std::optional<Placement> actual = Placement::recorded_in(ledger);
    if (actual && !accept_placement(*actual, experiment, options, report)) return report;
    UploadPlan plan = plan_upload(experiment, ledger, server, options, report);
    const store::OutboundFilter filter = outbound_filter_for(experiment, options.sends_secrets);
    std::erase_if(plan.files, [&](const OutgoingFile& file) {
      FilteredFile filtered(filter, experiment, file);
      filtered.read_through();
      if (!filtered.is_kept()) return false;
      report.deferred.push_back(store::describe_kept(filtered.file.asset.label.name));
      return true;
    });
    report.left = plan.counts();
    report.diagnostics = plan.lines(filter);
    warn_of_limits(plan, server, report);
  } catch (const std::exception& error) {
    report.add_failure(error.what());
  }
  return report;
}

}  // namespace waypost::uploader
