#pragma once

#include "uploader/plan/report.hpp"
#include "uploader/plan/upload_plan.hpp"

namespace waypost::uploader {

/// Fills in all of the report that follows from the store and the ledger.
UploadPlan plan_upload(store::Experiment& experiment, const LedgerState& ledger,
                       const CometServer& destination, const DeliveryOptions& options,
                       Report& report);

/// What is left to send of an experiment, with a finding for each thing. It makes no request and
/// writes nothing.
Report survey(const store::Path& folder, const CometServer& destination,
              const DeliveryOptions& options);

}  // namespace waypost::uploader
