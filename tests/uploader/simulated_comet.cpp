#include "tests/uploader/simulated_comet.hpp"

namespace waypost::test {
namespace {

using namespace std::chrono_literals;
using store::Json;
using uploader::HttpReply;

constexpr Duration request_timeout = 10s;

bool has_part(const std::string& url, std::string_view part) {
  return url.find(part) != std::string::npos;
}

std::string query_value(const std::string& url, const std::string& name) {
  const std::size_t start = url.find(name + "=") + name.size() + 1;
  return url.substr(start, url.find('&', start) - start);
}

HttpReply reply_with(long status, const Json& body) {
  return {.status = status, .body = body.dump()};
}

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

Duration SimulatedComet::between(Duration shortest, Duration longest) {
  return Duration(std::uniform_int_distribution(shortest.count(), longest.count())(chance));
}

void SimulatedComet::after(Duration delay, std::function<void()> done) {
  events_.emplace(now_ + std::max(delay, 0ms), [this, client = client_, done = std::move(done)] {
    if (client == client_) done();
  });
}

bool SimulatedComet::step() {
  if (events_.empty()) return false;
  const auto event = events_.extract(events_.begin());
  now_ = event.key();
  event.mapped()();
  return true;
}

void SimulatedComet::let_pass(Duration time) {
  const Duration until = now_ + time;
  while (!events_.empty() && events_.begin()->first <= until) step();
  now_ = until;
}

SimulatedComet::Fault SimulatedComet::choose_fault(const std::string& url) {
  if (lasting_fault) return *lasting_fault;
  if (!std::bernoulli_distribution(fault_share)(chance)) return Fault::none;
  const auto fault = static_cast<Fault>(std::uniform_int_distribution(1, fault_kinds)(chance));
  const bool is_for_batches = fault == Fault::dropped || fault == Fault::error_after_half;
  return is_for_batches && !url.ends_with("experiment/metric") ? Fault::none : fault;
}

void SimulatedComet::send(const uploader::HttpRequest& request,
                          std::function<void(HttpReply)> done) {
  const Fault fault = choose_fault(request.url);
  faults_met.insert(fault);
  const std::pair sender(client_, request.route());
  if (now_ < quiet_until_[sender]) ++impolite_requests;
  const Received received{request.url,
                          request.content ? request.content->read_all() : request.body};
  const Duration way_there = fault == Fault::hang ? between(1s, 5s) : between(1ms, 200ms);
  const Duration way_back =
      fault == Fault::hang ? request_timeout - way_there : between(1ms, 200ms);
  events_.emplace(now_ + way_there, [=, this, client = client_, done = std::move(done)] {
    const HttpReply reply = meet(fault, received);
    if (client != client_) return;
    after(way_back, [=, this] {
      if (const auto delay = reply.headers.empty() ? reply.retry_after : 1500ms)
        quiet_until_[sender] = std::max(quiet_until_[sender], now_ + *delay);
      done(reply);
    });
  });
}

HttpReply SimulatedComet::meet(Fault fault, const Received& request) {
  switch (fault) {
    case Fault::no_connection:
      return {.body = "refused"};
    case Fault::lost_reply:
    case Fault::hang:
      serve(request, 1);
      [[fallthrough]];
    case Fault::lost_request:
      return {.may_have_arrived = true, .body = "no reply"};
    case Fault::slow_down_custom:
      return {.status = 429, .headers = {{"retry-after-custom", "1.5"}}};
    case Fault::slow_down_standard:
      return {.status = 429, .retry_after = 3s};
    case Fault::error_after_storing:
    case Fault::error_after_half:
      serve(request, fault == Fault::error_after_half ? 0.5 : 1);
      [[fallthrough]];
    case Fault::error_before_storing:
      return {.status = 503};
    case Fault::dropped: {
      const Json body = Json::parse(request.body);
      for (const Json& point : body.at("values")) dropped.insert(place_of(point));
      return {.status = 200};
    }
    case Fault::none:
      break;
  }
  return serve(request, 1);
}

void SimulatedComet::store_points(const Json& points, double share) {
  const auto count = static_cast<std::size_t>(share * static_cast<double>(points.size()));
  for (std::size_t index = 0; index < count; ++index) {
    ++stored[place_of(points[index])];
    points_.emplace_back(now_, points[index]);
    point_arrivals.push_back(now_);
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
  if (url.ends_with("status-report/update")) alive_reports.emplace_back(now_, body.at("is_alive"));
  if (url.ends_with("experiment/parameter")) {
    for (const Json& entry : body.at("values"))
      parameters[entry.at("parameterName")] = entry.at("parameterValue");
  }
  for (const Json& line : body.value("outputLines", Json::array())) {
    output += output_.emplace_back(now_, line.at("output")).second;
  }
  return reply_with(200, handshake);
}

Json SimulatedComet::read_metric(const std::string& name) const {
  std::vector<const Json*> visible;
  for (const auto& [arrival, point] : points_) {
    if (arrival + read_lag <= now_ && point.at("metricName") == name) visible.push_back(&point);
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
    if (arrival + read_lag <= now_) reply["output"].get_ref<std::string&>() += text;
  }
  return reply;
}

}  // namespace waypost::test
