// Summaries with their upload status (upload_status.hpp). The store may not know the uploader, so
// its summaries and its index carry the status as an opaque annotation, which this file encodes and
// decodes. A tool that shows the status gets its summaries here instead of from store/index/.
#pragma once

#include "store/index/index.hpp"
#include "tools/query/upload_status.hpp"

namespace waypost::query {

/// Returns the annotator that adds the upload status for this server. It knows the ledgers outside
/// the store that exist now.
store::Annotator upload_annotator(const Server& server);

/// Like `store::for_each_summary`, with the upload status in each summary.
std::vector<std::string> for_each_annotated_summary(
    const store::Store& store, const std::function<void(const store::Summary&)>& use);

/// Like `store::summarize`, with the upload status in the summary.
store::Summary annotated_summary(store::Experiment& experiment, const store::Metadata& metadata,
                                 store::ScanDepth depth);

/// Decodes the annotation. Without one the stage is `unknown`, so a wrong status is never shown.
UploadStatus upload_status_of(const store::Summary& summary);

/// Returns `store::to_json(summary)` with the upload status added as `delivery`.
Json to_json_with_upload_status(const store::Summary& summary);

}  // namespace waypost::query
