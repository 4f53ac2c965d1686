#include "tests/uploader/simulated_server.hpp"

namespace waypost::test {
namespace {

using namespace std::chrono_literals;
using store::Json;
using uploader::HttpReply;

constexpr Duration request_timeout = 10s;

}  // namespace

bool has_part(const std::string& url, std::string_view part) {
  return url.find(part) != std::string::npos;
}

std::string query_value(const std::string& url, const std::string& name) {
  const std::size_t start = url.find(name + "=") + name.size() + 1;
  return url.substr(start, url.find('&', start) - start);
}

HttpReply reply_with(long status, const Json& body) {
  return {.status = status, .body = body.dump(), .headers = {{"content-type", "application/json"}}};
}

Duration SimulatedServer::between(Duration shortest, Duration longest) {
  return Duration(std::uniform_int_distribution(shortest.count(), longest.count())(chance));
}

void SimulatedServer::after(Duration delay, std::function<void()> done) {
  events_.emplace(now_ + std::max(delay, 0ms), [this, client = client_, done = std::move(done)] {
    if (client == client_) done();
  });
}

bool SimulatedServer::step() {
  if (events_.empty()) return false;
  const auto event = events_.extract(events_.begin());
  now_ = event.key();
  event.mapped()();
  return true;
}

void SimulatedServer::let_pass(Duration time) {
  const Duration until = now_ + time;
  while (!events_.empty() && events_.begin()->first <= until) step();
  now_ = until;
}

SimulatedServer::Fault SimulatedServer::choose_fault(const Received& request) {
  if (lasting_fault) return *lasting_fault;
  if (!std::bernoulli_distribution(fault_share)(chance)) return Fault::none;
  const auto fault = static_cast<Fault>(std::uniform_int_distribution(1, fault_kinds)(chance));
  const bool is_for_batches = fault == Fault::dropped || fault == Fault::error_after_half;
  return is_for_batches && points_in(request).empty() ? Fault::none : fault;
}

void SimulatedServer::send(const uploader::HttpRequest& request,
                           std::function<void(HttpReply)> done) {
  const Received received{request.method, request.url,
                          request.content ? request.content->read_all() : request.body};
  const Fault fault = choose_fault(received);
  faults_met.insert(fault);
  const std::pair sender(client_, request.route());
  if (now_ < quiet_until_[sender]) ++impolite_requests;
  const Duration way_there = fault == Fault::hang ? between(1s, 5s) : between(1ms, 200ms);
  const Duration way_back =
      fault == Fault::hang ? request_timeout - way_there : between(1ms, 200ms);
  events_.emplace(now_ + way_there, [=, this, client = client_, done = std::move(done)] {
    const HttpReply reply = meet(fault, received);
    if (client != client_) return;
    after(way_back, [=, this] {
      if (const auto delay = fault == Fault::slow_down_custom ? 1500ms : reply.retry_after)
        quiet_until_[sender] = std::max(quiet_until_[sender], now_ + *delay);
      done(reply);
    });
  });
}

HttpReply SimulatedServer::meet(Fault fault, const Received& request) {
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
      return ask_for_wait();
    case Fault::slow_down_standard:
      return {.status = 429, .retry_after = 3s};
    case Fault::error_after_storing:
    case Fault::error_after_half:
      serve(request, fault == Fault::error_after_half ? 0.5 : 1);
      [[fallthrough]];
    case Fault::error_before_storing:
      return {.status = 503};
    case Fault::dropped:
      for (const Place& point : points_in(request)) dropped.insert(point);
      return {.status = 200};
    case Fault::none:
      break;
  }
  return serve(request, 1);
}

}  // namespace waypost::test
