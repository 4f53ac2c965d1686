#include "uploader/plan/upload_plan.hpp"

#include "store/base/text.hpp"
#include "uploader/plan/pending_output.hpp"
#include "uploader/sync/state_sender.hpp"

namespace waypost::uploader {

UploadPlan::UploadPlan(store::Experiment& experiment, const LedgerState& ledger,
                       const ServerLimits& quotas, const DeliveryOptions& options)
    : backlog(experiment, ledger, quotas.points_kept, options.thins),
      details(due_details(experiment, ledger)),
      chosen_files(experiment, ledger, options),
      files(chosen_files.due(ledger)),
      output_pieces(due_output(experiment, ledger).size()) {
  if (auto note = due_overlap_note(backlog.overlap, ledger)) details.push_back(std::move(*note));
  if (is_state_due(experiment, ledger)) state = experiment.state();
}

UploadCounts UploadPlan::amount() const {
  UploadCounts total{.points = backlog.due_points,
                     .files = files.size(),
                     .output = output_pieces,
                     .details = details.size() + (state ? 1 : 0)};
  for (const OutgoingFile& file : files) total.file_bytes += file.digest.bytes;
  return total;
}

std::vector<std::string> UploadPlan::lines(const store::OutboundFilter& filter) const {
  using store::concat;
  using store::format_bytes;
  std::vector<std::string> lines;
  lines.reserve(backlog.counts.size() + files.size() + details.size() + 2);
  for (const auto& [series, count] : backlog.counts) {
    lines.push_back(
        concat(describe(filter.redact_name(series)), ": ", store::pluralize(count, "point")));
  }
  for (const OutgoingFile& file : files) {
    lines.push_back(concat("the file ", store::in_quotes(file.asset.label.name), ": ",
                           file.uri.empty() ? format_bytes(file.digest.bytes) : "a link"));
  }
  for (const MetadataItem& stored : details) {
    const MetadataItem detail = stored.gated(filter);
    const bool is_parameter = detail.kind == MetadataItem::Kind::parameter;
    const std::string value =
        store::dump(is_parameter ? detail.value.at("parameterValue") : detail.value);
    lines.push_back(concat(detail.description(), ": ",
                           value.size() <= 300 ? value : format_bytes(value.size())));
  }
  if (output_pieces > 0)
    lines.push_back("console output: " + store::pluralize(output_pieces, "piece"));
  if (state) lines.push_back(concat("the state: ", store::name_of(*state)));
  return lines;
}

}  // namespace waypost::uploader
