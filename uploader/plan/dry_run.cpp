#include "uploader/plan/dry_run.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "uploader/ledger/ledger.hpp"
#include "uploader/ledger/precedence.hpp"
#include "uploader/plan/routing.hpp"
#include "uploader/sync/state_sender.hpp"

namespace waypost::uploader {
namespace {

using store::concat;

void note_faults(const store::Experiment& experiment, const CometServer& destination,
                 Report& report) {
  report.dropped_points = 0;
  for (const store::Attempt& attempt : experiment.attempts())
    report.dropped_points += attempt.dropped_points;
  if (experiment.omitted_records() > 0 &&
      !experiment.segments().note().delivered_to.contains(destination.id)) {
    report.add_failure("its bundle leaves out what another server has; make one without --unsent");
  }
  if (experiment.attempts().empty()) {
    report.add_failure("it has no records; if this folder is a copy, copy it again");
  }
  for (const std::string& problem : experiment.problems()) report.add_failure(problem);
}

void note_omissions(const store::Experiment& experiment, const LedgerState& ledger,
                    const PendingPoints& backlog, std::vector<std::string>& lines) {
  if (backlog.thinned_points > 0)
    lines.push_back("--thin leaves out " + store::pluralize(backlog.thinned_points, "point"));
  if (is_outdated(experiment, ledger)) {
    lines.emplace_back("Comet has a copy that was trained further, whose state and details stay");
  }
  // After a resume this goes without saying, but not after a fork, or where `comet upload` differs.
  const std::vector<std::string>& diverged_launches = experiment.history().diverged_launches;
  const auto is_archive = [](const store::Attempt& attempt) {
    return attempt.start.source == store::archive_source;
  };
  if (backlog.replaced_points > 0 &&
      (!diverged_launches.empty() || std::ranges::any_of(experiment.attempts(), is_archive))) {
    lines.push_back(concat("a later launch logged the same steps, so ",
                           store::pluralize(backlog.replaced_points, "point"),
                           " of an earlier one will not go"));
    lines.insert(lines.end(), diverged_launches.begin(), diverged_launches.end());
  }
}

}  // namespace

UploadPlan plan_upload(store::Experiment& experiment, const LedgerState& ledger,
                       const CometServer& destination, const DeliveryOptions& options,
                       Report& report) {
  UploadPlan stock(experiment, ledger, destination.quotas, options);
  report.placement = describe_placement(experiment, ledger, destination, options);
  report.is_running = experiment.state() == State::running;
  report.has_ended = has_ended(experiment);
  report.left = stock.amount();
  report.repeated_points = static_cast<std::uint64_t>(ledger.number(item::repeated_points));
  report.repeated_output = static_cast<std::uint64_t>(ledger.number(item::repeated_output));
  report.overlapping_points = stock.backlog.overlap.points;
  report.held_back = stock.chosen_files.held_back;
  note_omissions(experiment, ledger, stock.backlog, report.held_back);
  for (const std::string& problem : stock.chosen_files.problems) report.add_failure(problem);
  note_faults(experiment, destination, report);
  return stock;
}

Report survey(const store::Path& folder, const CometServer& destination,
              const DeliveryOptions& options) {
  Report report{.key = folder.filename()};
  try {
    store::Experiment experiment(folder);
    report.is_left_out = belongs_elsewhere(experiment, options);
    if (report.is_left_out || experiment.is_disabled()) return report;
    const LedgerState ledger = Ledger(experiment, destination.id).copy();
    const std::optional<Placement> on_comet = Placement::recorded_in(ledger);
    if (on_comet && !accept_placement(*on_comet, experiment, options, report)) return report;
    UploadPlan stock = plan_upload(experiment, ledger, destination, options, report);
    const store::OutboundFilter filter = gate_for(experiment, options.sends_secrets);
    std::erase_if(stock.files, [&](const OutgoingFile& file) {
      GatedFile gated(filter, experiment, file);
      gated.read_through();
      if (!gated.is_kept()) return false;
      report.held_back.push_back(store::describe_kept(gated.file.asset.label.name));
      return true;
    });
    report.left = stock.amount();
    report.diagnostics = stock.lines(filter);
  } catch (const std::exception& error) {
    report.add_failure(error.what());
  }
  return report;
}

}  // namespace waypost::uploader
