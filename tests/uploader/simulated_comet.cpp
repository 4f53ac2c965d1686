#include "tests/uploader/simulated_comet.hpp"

#include <algorithm>

namespace waypost::test {
namespace {

using store::Json;
using uploader::HttpReply;

std::string shown_as_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

Json values_of(const std::map<std::string, Json>& held) {
  Json values = Json::array();
  for (const auto& [name, value] : held)
    values.push_back({{"name", name}, {"valueCurrent", shown_as_text(value)}});
  return {{"values", values}};
}

SimulatedComet::Place place_of(const Json& point) {
  return {point.at("metricName"), point.at("context").is_null() ? "" : point.at("context"),
          point.at("step")};
}

}  // namespace

uploader::CometServer simulated_server() {
  store::Settings settings;
  settings.set("comet", "api_key", "simulated");
  settings.set("comet", "url_override", "http://simulated.invalid/clientlib/");
  settings.set("comet_message_batch", "use_compression", "false");
  return uploader::CometServer(settings);
}

std::vector<SimulatedServer::Place> SimulatedComet::points_in(const Received& request) const {
  std::vector<Place> places;
  if (!request.url.ends_with("experiment/metric")) return places;
  std::ranges::transform(Json::parse(request.body).at("values"), std::back_inserter(places),
                         place_of);
  return places;
}

void SimulatedComet::store_points(const Json& points, double share) {
  const auto count = static_cast<std::size_t>(share * static_cast<double>(points.size()));
  for (std::size_t index = 0; index < count; ++index) {
    ++stored[place_of(points[index])];
    points_.emplace_back(now(), points[index]);
    point_arrivals.push_back(now());
  }
}

HttpReply SimulatedComet::serve(const Received& request, double share) {
  const std::string& url = request.url;
  const Json handshake{{"runId", "run"}};
  if (url.ends_with("add/run")) {
    return std::exchange(exists_, true) ? reply_with(400, {{"sdk_error_code", 90999}})
                                        : reply_with(200, handshake);
  }
  if (!exists_) return reply_with(400, {{"sdk_error_code", 90210}});
  if (has_part(url, "asset/upload")) {
    const bool is_new = assets.emplace(query_value(url, "assetId"), request.body.size()).second;
    return is_new ? HttpReply{.status = 200} : reply_with(400, {{"sdk_error_code", 7000005}});
  }
  if (request.body.empty()) return reply_with(200, read(url));
  const Json body = Json::parse(request.body);
  if (url.ends_with("experiment/metric")) store_points(body.at("values"), share);
  if (url.ends_with("log-other")) others_[body.at("key")] = body.at("value");
  if (url.ends_with("status-report/update")) alive_reports.emplace_back(now(), body.at("is_alive"));
  if (url.ends_with("experiment/parameter")) {
    for (const Json& entry : body.at("values"))
      parameters[entry.at("parameterName")] = entry.at("parameterValue");
  }
  for (const Json& line : body.value("outputLines", Json::array())) {
    output += output_.emplace_back(now(), line.at("output")).second;
  }
  return reply_with(200, handshake);
}

Json SimulatedComet::read_metric(const std::string& name) const {
  std::vector<const Json*> visible;
  for (const auto& [arrival, point] : points_) {
    if (arrival + read_lag <= now() && point.at("metricName") == name) visible.push_back(&point);
  }
  Json shown = Json::array();
  const std::size_t count = std::min(visible.size(), points_kept);
  for (std::size_t index = 0; index < count; ++index) {
    Json& point = shown.emplace_back(*visible[index * visible.size() / count]);
    point["runContext"] = point.at("context");
    point["metricValue"] = shown_as_text(point.at("metricValue"));
  }
  return {{"metrics", std::move(shown)}};
}

Json SimulatedComet::read(const std::string& url) const {
  if (has_part(url, "get-metric")) return read_metric(query_value(url, "metricName"));
  if (has_part(url, "log-other")) return values_of(others_);
  if (has_part(url, "parameters")) return values_of(parameters);
  Json reply{{"assets", Json::array()}, {"output", ""}};
  for (const auto& [id, bytes] : assets)
    reply["assets"].push_back({{"assetId", id}, {"fileSize", bytes}});
  for (const auto& [arrival, text] : output_) {
    if (arrival + read_lag <= now()) reply["output"].get_ref<std::string&>() += text;
  }
  return reply;
}

}  // namespace waypost::test
