// Decides which experiments `--project` and `--workspace` select, and in which project each one is
// created. An upload never moves a run that the server already has.
#pragma once

#include "uploader/destination/server_traits.hpp"
#include "uploader/plan/options.hpp"

namespace waypost::uploader {

/// Whether the options leave the experiment out because it names another project or workspace.
bool belongs_elsewhere(const store::Experiment& experiment, const DeliveryOptions& options);

/// Returns where an experiment is created. The options outrank the experiment's own names, and the
/// server's defaults only fill in what is still open.
Placement placement_for_new(const store::Experiment& experiment, const ServerTraits& server,
                            const DeliveryOptions& options);

/// Says where the experiment is, or will be created, for the report.
std::string describe_placement(const store::Experiment& experiment, const LedgerState& ledger,
                               const ServerTraits& server, const DeliveryOptions& options);

/// Whether the server has the run, and the ledger does not show it where the options ask for it.
bool is_placement_in_doubt(const LedgerState& ledger, const DeliveryOptions& options);

/// Returns whether the options allow sending to a run that the server has in `actual`. If they do
/// not, the report says why.
bool accept_placement(const Placement& actual, const store::Experiment& experiment,
                      const DeliveryOptions& options, Report& report);

}  // namespace waypost::uploader
