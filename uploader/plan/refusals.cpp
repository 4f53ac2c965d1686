#include "uploader/plan/refusals.hpp"

#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

constexpr std::string_view refusal_prefix = "refused ";

}  // namespace

std::string refusal_key(const store::SeriesKey& series) {
  return concat(refusal_prefix, "points ", series.rank, " ", series.context, "/", series.name);
}

std::string refusal_key(const MetadataItem& item) {
  return concat(refusal_prefix, item.id(), " ", item.fingerprint());
}

std::string refusal_key(const OutgoingFile& file) {
  return concat(refusal_prefix, file.upload_key());
}

std::string type_refusal_key(const OutgoingFile& file) {
  const store::FileAttributes& label = file.asset.label;
  // A server that has enough models may still add to the one that holds the checkpoints.
  if (!file.checkpoint.empty()) return concat(refusal_prefix, "checkpoints");
  return concat(refusal_prefix, label.model.empty() ? "type " + label.type : "models");
}

bool is_refused(const OutgoingFile& file, const LedgerState& ledger) {
  return !ledger.has(file.upload_key()) &&
         (is_refused(refusal_key(file), ledger) || is_refused(type_refusal_key(file), ledger));
}

LedgerValues values_to_offer_again(const LedgerState& ledger) {
  LedgerValues values;
  for (const auto& [key, value] : ledger.values()) {
    if (key.starts_with(refusal_prefix)) values[key] = refused_once;
  }
  return values;
}

}  // namespace waypost::uploader
