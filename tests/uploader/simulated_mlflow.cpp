#include "tests/uploader/simulated_mlflow.hpp"

#include <algorithm>

#include "uploader/mlflow/mlflow_server.hpp"
#include "uploader/net/url.hpp"

namespace waypost::test {
namespace {

using store::Json;
using uploader::HttpReply;

SimulatedServer::Place place_on_mlflow(const Json& point) {
  const std::string key = point.at("key");
  const std::size_t end = key.find("::");
  if (end == std::string::npos) return {key, "", point.at("step")};
  return {key.substr(end + 2), key.substr(0, end), point.at("step")};
}

HttpReply mlflow_refusal(const char* message) {
  return reply_with(400, {{"error_code", "INVALID_PARAMETER_VALUE"}, {"message", message}});
}

}  // namespace

std::unique_ptr<uploader::TrackingServer> SimulatedMlflow::settings() const {
  return std::make_unique<uploader::MlflowServer>("http://simulated.invalid");
}

std::size_t SimulatedMlflow::runs_in_use() const {
  return static_cast<std::size_t>(std::ranges::count_if(runs_, [](const auto& run) {
    return run.second.values.at("tags").size() > 1 || !run.second.points.empty();
  }));
}

std::vector<SimulatedServer::Place> SimulatedMlflow::points_in(const Received& request) const {
  std::vector<Place> places;
  if (!request.url.ends_with("log-batch")) return places;
  for (const Json& point : Json::parse(request.body).value("metrics", Json()))
    places.push_back(place_on_mlflow(point));
  return places;
}

Json SimulatedMlflow::describe(const Run& run) {
  Json whole{{"info", run.info}};
  for (const auto& [kind, values] : run.values) {
    for (const auto& [key, value] : values)
      whole["data"][kind].push_back({{"key", key}, {"value", value}});
  }
  return whole;
}

HttpReply SimulatedMlflow::serve(const Received& request, double share) {
  const std::string& url = request.url;
  if (has_part(url, "mlflow-artifacts")) return serve_artifact(request);
  if (url.ends_with("server-info"))
    return reply_with(200, {{"store_type", is_sql_ ? "SqlStore" : "FileStore"}});
  Json reply = Json::object();
  const Json body = request.body.empty() ? reply : Json::parse(request.body);
  if (url.ends_with("experiments/search")) {
    reply["experiments"].push_back({{"experiment_id", "0"}, {"name", "Default"}});
  } else if (url.ends_with("runs/search")) {
    for (const auto& [id, run] : runs_) reply["runs"].push_back(describe(run));
  } else if (url.ends_with("runs/create")) {
    const std::string id = std::to_string(chance());
    Run& run = runs_[id];
    run.info = {{"run_id", id},
                {"experiment_id", "0"},
                {"status", "RUNNING"},
                {"artifact_uri", "mlflow-artifacts:/" + id}};
    log_batch(run, body, 1);
    reply["run"] = describe(run);
  } else {
    return serve_run(request, body, share);
  }
  return reply_with(200, reply);
}

HttpReply SimulatedMlflow::serve_run(const Received& request, const Json& body, double share) {
  const std::string& url = request.url;
  const auto found =
      runs_.find(body.empty() ? query_value(url, "run_id") : body.value("run_id", ""));
  if (found == runs_.end()) return mlflow_refusal("The run must be in the 'active' state.");
  Run& run = found->second;
  if (url.ends_with("log-batch")) return log_batch(run, body, share);
  Json reply = Json::object();
  if (url.ends_with("runs/delete")) {
    for (const auto& [arrival, point] : run.points) --stored[place_on_mlflow(point)];
    runs_.erase(found);
  } else if (url.ends_with("runs/update")) {
    run.info["status"] = body.at("status");
    alive_reports.emplace_back(now(), body.at("status") == "RUNNING");
  } else if (has_part(url, "get-history")) {
    const std::string key = uploader::percent_decode(query_value(url, "metric_key"));
    for (const auto& [arrival, point] : run.points) {
      if (arrival + read_lag <= now() && point.at("key") == key) reply["metrics"].push_back(point);
    }
  } else {
    reply["run"] = describe(run);
  }
  return reply_with(200, reply);
}

HttpReply SimulatedMlflow::log_batch(Run& run, const Json& body, double share) {
  for (const Json& entry : body.value("params", Json())) {
    const std::string key = entry.at("key");
    const std::string value = entry.at("value");
    const auto [held, is_new] = run.values["params"].emplace(key, value);
    if (held->second != value) return mlflow_refusal("Changing param values is not allowed.");
    if (is_new) parameters[key.substr(0, key.find("::"))] = Json::parse(value);
  }
  for (const Json& tag : body.value("tags", Json()))
    run.values["tags"][tag.at("key")] = tag.at("value");
  const Json points = body.value("metrics", Json());
  const auto count = static_cast<std::size_t>(share * static_cast<double>(points.size()));
  for (std::size_t index = 0; index < count; ++index) {
    const auto is_equal = [&](const auto& held) { return held.second == points[index]; };
    const Place place = place_on_mlflow(points[index]);
    if (is_sql_ && stored.contains(place) && std::ranges::any_of(run.points, is_equal)) continue;
    run.points.emplace_back(now(), points[index]);
    ++stored[place];
  }
  return reply_with(200, Json::object());
}

HttpReply SimulatedMlflow::serve_artifact(const Received& request) {
  Json reply = Json::object();
  if (has_part(request.url, "?path=")) {
    const std::string folder = uploader::percent_decode(query_value(request.url, "path")) + "/";
    std::set<std::string> names;
    for (const auto& [path, bytes] : artifacts_) {
      if (!path.starts_with(folder)) continue;
      const std::size_t end = path.find('/', folder.size());
      const std::string name = path.substr(folder.size(), end - folder.size());
      if (!names.insert(name).second) continue;
      reply["files"].push_back(
          {{"path", name}, {"is_dir", end != std::string::npos}, {"file_size", bytes.size()}});
    }
    return reply_with(200, reply);
  }
  const std::string_view start = "/artifacts/";
  const std::string path = request.url.substr(request.url.find(start) + start.size());
  if (request.method == uploader::HttpRequest::Method::get)
    return {.status = 200, .body = artifacts_.at(path)};
  artifacts_[path] = request.body;
  output.clear();
  for (const auto& [name, bytes] : artifacts_) {
    if (has_part(name, "/console/")) output += bytes;
    if (has_part(name, "/checkpoints/")) assets[name] = bytes.size();
  }
  return reply_with(200, reply);
}

}  // namespace waypost::test
