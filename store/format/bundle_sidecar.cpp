#include "store/format/bundle_sidecar.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"

namespace waypost::store {

void BundleSidecar::add(const BundleSidecar& other) {
  for (const auto& [id, theirs] : other.attempts) {
    OfAttempt& ours = attempts[id];
    ours.last_seen_ms = std::max(ours.last_seen_ms, theirs.last_seen_ms);
    ours.is_terminated = ours.is_terminated || theirs.is_terminated;
    ours.omitted.add(theirs.omitted);
    ours.rewinds.insert(theirs.rewinds.begin(), theirs.rewinds.end());
    ours.withheld.add(theirs.withheld);
    ours.has_results = ours.has_results || theirs.has_results;
    ours.restarts = std::max(ours.restarts, theirs.restarts);
  }
  is_anonymized = is_anonymized || other.is_anonymized;
  delivered_to.insert(other.delivered_to.begin(), other.delivered_to.end());
  checkpoints_left_out.insert(other.checkpoints_left_out.begin(), other.checkpoints_left_out.end());
  files_left_out.insert(other.files_left_out.begin(), other.files_left_out.end());
  secrets_reported.insert(other.secrets_reported.begin(), other.secrets_reported.end());
}

bool is_bundle_sidecar(std::string_view file_name) {
  return file_name.starts_with("bundle.") && file_name.ends_with(".json");
}

BundleSidecar read_bundle_sidecar(const Path& file) {
  const Json body = read_document(file);
  try {
    BundleSidecar sidecar{.attempts = {},
                          .delivered_to = body.at("delivered_to"),
                          .checkpoints_left_out = body.at("checkpoints_left_out"),
                          .is_anonymized = body.at("anonymized"),
                          // Version 1 has none of the fields that have a default here.
                          .files_left_out = body.value("files_left_out", Json::array()),
                          .secrets_reported = body.value("secrets_reported", Json::array())};
    for (const auto& [id, facts] : body.at("attempts").items()) {
      sidecar.attempts[id] = {.last_seen_ms = facts.at("last_seen"),
                              .is_terminated = facts.at("over"),
                              .omitted = ranges_from_json(facts.at("omitted")),
                              .rewinds = facts.at("rewinds"),
                              .withheld = ranges_from_json(facts.value("withheld", Json::array())),
                              .has_results = facts.value("results", true),
                              .restarts = facts.value("restarts", "")};
    }
    return sidecar;
  } catch (const Json::exception& error) {
    throw Error(ErrorKind::damaged, concat(file, " is malformed: ", error.what()));
  }
}

void write_bundle_sidecar(const Path& folder, const BundleSidecar& sidecar) {
  Json attempts = Json::object();
  bool is_plain = sidecar.files_left_out.empty() && sidecar.secrets_reported.empty();
  for (const auto& [id, facts] : sidecar.attempts) {
    is_plain = is_plain && facts.withheld.empty() && facts.restarts.empty();
    attempts[id] = {{"last_seen", facts.last_seen_ms},     {"over", facts.is_terminated},
                    {"omitted", to_json(facts.omitted)},   {"rewinds", facts.rewinds},
                    {"withheld", to_json(facts.withheld)}, {"results", facts.has_results},
                    {"restarts", facts.restarts}};
  }
  const std::string document =
      encode_document({{"attempts", std::move(attempts)},
                       {"anonymized", sidecar.is_anonymized},
                       {"delivered_to", sidecar.delivered_to},
                       {"checkpoints_left_out", sidecar.checkpoints_left_out},
                       {"files_left_out", sidecar.files_left_out},
                       {"secrets_reported", sidecar.secrets_reported}},
                      is_plain ? first_format_version : format_version);
  write_atomically(folder / concat("bundle.", content_hash(document), ".json"), document,
                   folder / temporary_name("bundle"));
}

}  // namespace waypost::store
