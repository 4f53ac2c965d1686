#include "uploader/comet/read_api.hpp"

#include "uploader/net/json_fields.hpp"

namespace waypost::uploader {

std::optional<Listing> listing_of(const Json& reply, const char* list, const char* name) {
  if (!field_of(reply, list).is_array()) return std::nullopt;
  Listing listing;
  for (const Json& entry : reply.at(list)) listing.emplace(text_field(entry, name), entry);
  return listing;
}

std::string current_text(const Listing& values, const std::string& name) {
  return values.contains(name) ? text_field(values.at(name), "valueCurrent") : "";
}

std::vector<RemoteSeries::Entry> entries_in(const Json& reply, const std::string& context) {
  const auto finite_field = [](const Json& entry, const char* name) {
    const std::optional<double> number = number_field(entry, name);
    return number && std::isfinite(*number) ? number : std::nullopt;
  };
  std::vector<RemoteSeries::Entry> entries;
  if (!field_of(reply, "metrics").is_array()) return entries;
  for (const Json& entry : reply.at("metrics")) {
    if (text_field(entry, "runContext") != context) continue;
    entries.push_back({.step = finite_field(entry, "step"),
                       .time_ms = time_field(entry, "timestamp", 0),
                       .epoch = finite_field(entry, "epoch"),
                       .value = number_field(entry, "metricValue"),
                       .text = text_field(entry, "metricValue")});
  }
  return entries;
}

bool shows_whole_series(const RequestResult& result, const ServerLimits& limits) {
  const Json& list = field_of(result.body, "metrics");
  // Comet may answer "not found" for a metric that it has never seen.
  return result.is_accepted() && list.is_array() ? list.size() < limits.points_kept
                                                 : result.says_absent();
}

}  // namespace waypost::uploader
