#pragma once

#include "uploader/comet/comet_server.hpp"
#include "uploader/destination/placement.hpp"
#include "uploader/plan/options.hpp"

// Which experiments `--project` and `--workspace` select, and where each experiment goes.
namespace waypost::uploader {

/// Whether the options leave the experiment out because it names another project or workspace.
bool belongs_elsewhere(const store::Experiment& experiment, const DeliveryOptions& options);

/// Where an experiment goes that Comet does not have yet. The options outrank the experiment's own
/// names, and the settings only fill in what is still open.
Placement placement_for_new(const store::Experiment& experiment, const CometServer& destination,
                            const DeliveryOptions& options);

/// Where the experiment is, or will go, for the report.
std::string describe_placement(const store::Experiment& experiment, const LedgerState& ledger,
                               const CometServer& destination, const DeliveryOptions& options);

/// Whether Comet has the experiment, and the ledger does not show it where the options ask for it.
bool is_placement_in_doubt(const LedgerState& ledger, const DeliveryOptions& options);

/// Returns whether the options allow sending to an experiment that Comet has in `on_comet`. If they
/// do not, the report says why.
bool accept_placement(const Placement& on_comet, const store::Experiment& experiment,
                      const DeliveryOptions& options, Report& report);

}  // namespace waypost::uploader
