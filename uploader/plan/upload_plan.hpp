// An upload plan lists what a server still lacks of one experiment: the experiment's contents minus
// what the ledger records as acknowledged. Building a plan makes no request and writes nothing, so
// `upload --dry-run`, `ls` and `bundle --unsent` use it too. The code in sync/ sends what is
// listed. A plan points into its experiment, which must outlive it.
#pragma once

#include <vector>

#include "uploader/plan/metadata_items.hpp"
#include "uploader/plan/outgoing_artifacts.hpp"
#include "uploader/plan/outgoing_files.hpp"
#include "uploader/plan/pending_points.hpp"

namespace waypost::uploader {

struct UploadPlan {
  UploadPlan(store::Experiment& experiment, const LedgerState& ledger, const ServerTraits& server,
             const DeliveryOptions& options);

  [[nodiscard]] UploadCounts counts() const;
  /// Returns a line for each metric, file and metadata item, with its secrets masked as in an
  /// upload.
  [[nodiscard]] std::vector<std::string> lines(const store::OutboundFilter& filter) const;

  PendingPoints points;
  std::vector<MetadataItem> metadata;
  /// All files that the options choose, whether or not they were sent, and those that are due.
  OutgoingFiles chosen_files;
  std::vector<OutgoingFile> files;
  OutgoingArtifacts artifacts;
  std::size_t output_chunks;
  /// The run's state, if that is due.
  std::optional<State> state;
  /// What the server has refused for good. It stays here, and is not due.
  UploadCounts refused;
};

/// Builds the plan, and fills in all of `report` that follows from the store and the ledger.
/// Calling it again on one report brings the report up to date.
UploadPlan plan_upload(store::Experiment& experiment, const LedgerState& ledger,
                       const ServerTraits& server, const DeliveryOptions& options, Report& report);

/// Reports what an upload would send of the experiment in `folder`, with a diagnostic for each
/// thing. It reads the files that are due, to find those with a secret. Failures are in the report.
Report dry_run(const Path& folder, const ServerTraits& server, const DeliveryOptions& options);

}  // namespace waypost::uploader
