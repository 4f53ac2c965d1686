#pragma once

#include <vector>

#include "uploader/comet/comet_server.hpp"
#include "uploader/plan/metadata_items.hpp"
#include "uploader/plan/outgoing_files.hpp"
#include "uploader/plan/pending_points.hpp"

namespace waypost::uploader {

/// All of an experiment that Comet still lacks, going by the ledger. It points into the experiment.
struct UploadPlan {
  UploadPlan(store::Experiment& experiment, const LedgerState& ledger, const ServerLimits& quotas,
             const DeliveryOptions& options);

  [[nodiscard]] UploadCounts amount() const;
  /// A line for each metric, file and detail, with its size, as it would leave.
  [[nodiscard]] std::vector<std::string> lines(const store::OutboundFilter& filter) const;

  PendingPoints backlog;
  std::vector<MetadataItem> details;
  OutgoingFiles chosen_files;
  std::vector<OutgoingFile> files;
  std::size_t output_pieces;
  /// Empty unless it is due.
  std::optional<State> state;
};

}  // namespace waypost::uploader
