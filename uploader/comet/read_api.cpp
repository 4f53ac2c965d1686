#include "uploader/comet/read_api.hpp"

#include "store/base/text.hpp"
#include "uploader/net/json_fields.hpp"

namespace waypost::uploader {

std::optional<Listing> listing_of(Json reply, const char* list, const char* name) {
  if (!field_of(reply, list).is_array()) return std::nullopt;
  Listing listing;
  for (Json& entry : reply.at(list)) {
    std::string key = text_field(entry, name);
    listing.emplace(std::move(key), std::move(entry));
  }
  return listing;
}

std::string current_text(const Listing& values, const std::string& name) {
  return values.contains(name) ? text_field(values.at(name), "valueCurrent") : "";
}

ShownSeries series_in(const Json& reply) {
  const auto finite_field = [](const Json& entry, const char* name) {
    const std::optional<double> number = number_field(entry, name);
    return number && std::isfinite(*number) ? number : std::nullopt;
  };
  ShownSeries shown;
  if (!field_of(reply, "metrics").is_array()) return shown;
  for (const Json& entry : reply.at("metrics")) {
    shown[{text_field(entry, "metricName"), text_field(entry, "runContext")}].push_back(
        {.step = finite_field(entry, "step"),
         .time_ms = time_field(entry, "timestamp", 0),
         .epoch = finite_field(entry, "epoch"),
         .value = number_field(entry, "metricValue"),
         .text = text_field(entry, "metricValue")});
  }
  return shown;
}

std::string shown_name(const std::string& name, const std::string& context) {
  return context.empty() ? name : concat(context, "_", name);
}

std::optional<std::string> throttle_message_in(const Json& metadata) {
  if (field_of(metadata, "throttle") != true) return std::nullopt;
  const std::string message = text_field(metadata, "throttleMessage");
  return message.empty() ? "it gives no reason" : message;
}

bool shows_whole_series(const RequestResult& result, const ServerLimits& limits) {
  const Json& list = field_of(result.body, "metrics");
  // Comet may answer "not found" for a metric that it has never seen.
  return result.is_accepted() && list.is_array() ? list.size() < limits.points_kept
                                                 : result.says_absent();
}

}  // namespace waypost::uploader
