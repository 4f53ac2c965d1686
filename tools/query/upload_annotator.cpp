#include "tools/query/upload_annotator.hpp"

#include <tuple>

#include "store/base/bytes.hpp"
#include "store/base/change_stamp.hpp"
#include "store/base/hash.hpp"
#include "uploader/ledger/ledger.hpp"

namespace waypost::query {
namespace {

/// The members in the order of their bytes. Raise `store::summary_version` with any change.
auto members_of(UploadStatus& status) {
  return std::tie(status.stage, status.unsent.points, status.unsent.files, status.unsent.file_bytes,
                  status.unsent.output, status.unsent.details, status.possible_repeats,
                  status.has_other_run, status.kept_files, status.refused.points,
                  status.refused.files, status.refused.file_bytes, status.refused.output,
                  status.refused.details, status.server);
}

/// Sets the annotation, and returns whether it may be cached. The stage `unknown` may not, since
/// its cause can pass without a change to any file.
bool add_upload_status(store::Experiment& experiment, store::Summary& summary,
                       const Server& server) {
  std::uint64_t points = 0;
  for (const store::MetricSummary& metric : summary.metrics) points += metric.count;
  UploadStatus status = upload_status_of(experiment, points, server);
  std::apply([&](auto... member) { (store::append(summary.annotation, member), ...); },
             members_of(status));
  // Planning the upload reads more of the experiment, and may have found more damage.
  summary.problems = store::gaps_of(experiment);
  return status.stage != UploadStatus::Stage::unknown;
}

}  // namespace

store::Annotator upload_annotator(const Server& server) {
  // The status also depends on the configured server, and on ledgers that are outside the store.
  auto stamp_of = [server, fallback_ledgers = uploader::FallbackLedgers()](const std::string& key) {
    std::uint64_t stamp = store::checksum(server.stamp());
    for (const Path& ledger : fallback_ledgers.of(key)) stamp += store::change_stamp_of(ledger);
    return stamp;
  };
  auto annotate = [server](store::Experiment& experiment, store::Summary& summary) {
    return add_upload_status(experiment, summary, server);
  };
  return {std::move(stamp_of), std::move(annotate)};
}

std::vector<std::string> for_each_annotated_summary(
    const store::Store& store, const std::function<void(const store::Summary&)>& use) {
  return store::for_each_summary(store, use, upload_annotator(Server::configured()));
}

store::Summary annotated_summary(store::Experiment& experiment, const store::Metadata& metadata,
                                 store::ScanDepth depth) {
  store::Summary summary = summarize(experiment, metadata, depth);
  add_upload_status(experiment, summary, Server::configured());
  return summary;
}

UploadStatus upload_status_of(const store::Summary& summary) {
  UploadStatus status{.stage = UploadStatus::Stage::unknown};
  if (summary.annotation.empty()) return status;
  store::ByteReader input(summary.annotation);
  std::apply([&]<typename... Types>(Types&... member) { ((member = input.read<Types>()), ...); },
             members_of(status));
  return status;
}

Json to_json_with_upload_status(const store::Summary& summary) {
  Json json = store::to_json(summary);
  json["delivery"] = to_json(upload_status_of(summary));
  return json;
}

}  // namespace waypost::query
