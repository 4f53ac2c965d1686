#include "uploader/plan/routing.hpp"

#include "store/base/text.hpp"

namespace waypost::uploader {

bool belongs_elsewhere(const store::Experiment& experiment, const DeliveryOptions& options) {
  return !options.moves && options.placement.contradicts(Placement::named_by(experiment));
}

Placement placement_for_new(const store::Experiment& experiment, const ServerTraits& server,
                            const DeliveryOptions& options) {
  return options.placement.or_else(Placement::named_by(experiment))
      .or_else(server.default_placement);
}

std::string describe_placement(const store::Experiment& experiment, const LedgerState& ledger,
                               const ServerTraits& server, const DeliveryOptions& options) {
  if (const auto recorded = Placement::recorded_in(ledger)) return describe(*recorded);
  if (ledger.is_registered() || (experiment.creation().mode == Mode::get && !options.joins))
    return "its project on " + server.name;
  return describe(placement_for_new(experiment, server, options));
}

bool is_placement_in_doubt(const LedgerState& ledger, const DeliveryOptions& options) {
  return ledger.is_registered() &&
         !options.placement.is_met_by(Placement::recorded_in(ledger).value_or(Placement()));
}

bool accept_placement(const Placement& actual, const store::Experiment& experiment,
                      const DeliveryOptions& options, Report& report) {
  if (options.placement.is_met_by(actual)) return true;
  report.placement = describe(actual);
  const std::string fact = report.server + " has it in " + report.placement;
  // An experiment that names no project belongs to the one that it was first sent to.
  if (!options.moves && !options.placement.is_met_by(Placement::named_by(experiment))) {
    report = {
        .label = report.label, .is_left_out = true, .notes = {"it is left out, because " + fact}};
  } else {
    report.add_failure(
        concat(fact, " already, and an upload cannot move it; move it on ", report.server,
               "'s page, or upload it without --project and --workspace to add to it where it is"));
  }
  return false;
}

}  // namespace waypost::uploader
